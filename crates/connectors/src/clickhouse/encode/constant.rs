//! A value in RowBinary as a constant in a statement. Text goes in hexadecimal, so none is ever SQL.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::{BigInt, Sign};

use super::super::column_type::ColumnType;

/// An expression that `CAST` turns into exactly this value of `of`. None for a nested type.
pub(super) fn constant(of: &ColumnType, bytes: &[u8]) -> Option<String> {
    let signed = || BigInt::from_signed_bytes_le(bytes);
    let unsigned = || BigInt::from_bytes_le(Sign::Plus, bytes);
    let decimal = |units: BigInt, scale: u32| BigDecimal::new(units, scale.into()).to_plain_string();
    let reinterpreted = |name: &str| format!("reinterpret({}, '{name}')", unhex(bytes));
    Some(match of {
        ColumnType::Nullable(inner) => match bytes {
            [0, value @ ..] => constant(inner, value)?,
            _ => "NULL".to_owned(),
        },
        ColumnType::String => {
            let length_bytes = bytes.iter().position(|byte| byte & 0x80 == 0)? + 1;
            unhex(&bytes[length_bytes..])
        }
        ColumnType::FixedString(_) => unhex(bytes),
        ColumnType::Ipv6 => format!("toFixedString({}, 16)", unhex(bytes)),
        ColumnType::Exact(exact) => {
            let units = if exact.units.start().sign() == Sign::Minus { signed() } else { unsigned() };
            format!("'{}'", decimal(units, exact.scale))
        }
        ColumnType::Bool | ColumnType::Enum { .. } | ColumnType::Time => signed().to_string(),
        ColumnType::Ipv4 => format!("toUInt32({})", unsigned()),
        ColumnType::Float32 => reinterpreted("Float32"),
        ColumnType::Float64 => reinterpreted("Float64"),
        ColumnType::Uuid => reinterpreted("UUID"),
        ColumnType::Date => reinterpreted("Date"),
        ColumnType::Date32 => format!("addDays(toDate32('1970-01-01'), {})", signed()),
        ColumnType::DateTime(_) => reinterpreted("DateTime"),
        ColumnType::DateTime64 { digits, .. } => reinterpreted(&format!("DateTime64({digits})")),
        &ColumnType::Time64 { digits } => format!("toDecimal64('{}', {digits})", decimal(signed(), digits)),
        ColumnType::Json | ColumnType::Array(_) | ColumnType::Tuple(_) | ColumnType::Map { .. } => {
            return None;
        }
    })
}

fn unhex(bytes: &[u8]) -> String {
    format!("unhex('{}')", String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))))
}
