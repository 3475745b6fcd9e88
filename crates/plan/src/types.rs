//! SQL's types, as Arrow holds them.

use datafusion::arrow::datatypes::{DataType, TimeUnit};

/// SQL's `TIMESTAMP`: nanoseconds since the epoch, in UTC.
pub const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Nanosecond, None);

/// A type as SQL spells it.
pub fn type_name(data_type: &DataType) -> String {
    let name = match data_type {
        DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8 => "TEXT",
        DataType::Boolean => "BOOLEAN",
        DataType::Int8 => "TINYINT",
        DataType::Int16 => "SMALLINT",
        DataType::Int32 => "INT",
        DataType::Int64 => "BIGINT",
        DataType::UInt8 => "TINYINT UNSIGNED",
        DataType::UInt16 => "SMALLINT UNSIGNED",
        DataType::UInt32 => "INT UNSIGNED",
        DataType::UInt64 => "BIGINT UNSIGNED",
        DataType::Float32 => "FLOAT",
        DataType::Float64 => "DOUBLE",
        DataType::Timestamp(..) => "TIMESTAMP",
        DataType::Date32 => "DATE",
        DataType::Interval(_) | DataType::Duration(_) => "INTERVAL",
        DataType::Binary => "BYTEA",
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            return format!("DECIMAL({precision}, {scale})");
        }
        DataType::List(item) => return format!("{}[]", type_name(item.data_type())),
        other => return other.to_string(),
    };
    name.to_owned()
}

/// The type of a sink's column that takes its type from the query.
pub(crate) fn column_type(given: &DataType) -> DataType {
    match given {
        DataType::Timestamp(..) => TIMESTAMP,
        text if text.is_string() || text.is_null() => DataType::Utf8,
        other => other.clone(),
    }
}
