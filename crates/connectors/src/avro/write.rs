//! Rows as Avro records, under a schema derived from the sink's columns.

use apache_avro::Schema;
use apache_avro::types::Value as Avro;
use datafusion::arrow::array::{Array, AsArray, StructArray};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Fields, Float64Type, Int64Type, TimestampNanosecondType,
};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::record_batch::RecordBatch;
use serde_json::{Value as Json, json};
use weir_engine::Fault;
use weir_plan::type_name;

use super::registry::Registry;
use crate::format::Encoded;

pub(crate) struct AvroWriter {
    schema: Schema,
    id: u32,
}

/// Every field may be null and defaults to null, so adding or removing a column is compatible.
pub(crate) fn schema_of(name: &str, fields: &Fields) -> Result<Json, String> {
    let fields = fields.iter().map(|field| {
        let of = type_of(&format!("{name}_{}", field.name()), field.data_type())?;
        Ok(json!({"name": field.name(), "type": of, "default": null}))
    });
    let schema =
        json!({"type": "record", "name": name, "fields": fields.collect::<Result<Vec<_>, String>>()?});
    Schema::parse(&schema).map(|_| schema).map_err(|error| error.to_string())
}

fn type_of(name: &str, data_type: &DataType) -> Result<Json, String> {
    let present = match data_type {
        DataType::Boolean => json!("boolean"),
        DataType::Utf8 => json!("string"),
        DataType::Timestamp(..) => json!({"type": "long", "logicalType": "timestamp-micros"}),
        DataType::Decimal128(precision, scale) => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        DataType::List(item) => json!({"type": "array", "items": type_of(name, item.data_type())?}),
        DataType::Struct(fields) => schema_of(name, fields)?,
        integer if integer.is_integer() && *integer != DataType::UInt64 => json!("long"),
        float if float.is_floating() => json!("double"),
        other => return Err(format!("Avro has no type for {}; CAST the column", type_name(other))),
    };
    Ok(json!(["null", present]))
}

impl AvroWriter {
    pub fn register(registry: &Registry, topic: &str, schema: &Json) -> Result<Self, Fault> {
        let parsed = Schema::parse(schema).map_err(|error| Fault::Permanent(error.to_string()))?;
        Ok(Self { schema: parsed, id: registry.register(topic, schema)? })
    }

    pub fn encode(&self, rows: &RecordBatch) -> Result<Encoded, Fault> {
        let failed = |error: &dyn std::fmt::Display| Fault::Permanent(format!("cannot write Avro: {error}"));
        let records = values(&StructArray::from(rows.clone())).map_err(|error| failed(&error))?;
        let datums = records.into_iter().map(|record| apache_avro::to_avro_datum(&self.schema, record));
        let datums: Vec<Vec<u8>> = datums.collect::<Result<_, _>>().map_err(|error| failed(&error))?;
        Ok(Encoded::new(datums.len(), |row, out| {
            out.extend([0].iter().chain(&self.id.to_be_bytes()).chain(&datums[row]))
        }))
    }
}

/// Each row's value, with anything standing in for a null.
fn values(column: &dyn Array) -> Result<Vec<Avro>, ArrowError> {
    let cast = |to| cast_with_options(column, &to, &CastOptions::default());
    Ok(match column.data_type() {
        DataType::Boolean => column.as_boolean().values().iter().map(Avro::Boolean).collect(),
        DataType::Utf8 => {
            column.as_string::<i32>().iter().map(|text| text.unwrap_or_default().into()).collect()
        }
        DataType::Timestamp(..) => column
            .as_primitive::<TimestampNanosecondType>()
            .values()
            .iter()
            .map(|time| Avro::TimestampMicros(time.div_euclid(1000)))
            .collect(),
        DataType::Decimal128(..) => column
            .as_primitive::<Decimal128Type>()
            .values()
            .iter()
            .map(|digits| Avro::Decimal(digits.to_be_bytes().into()))
            .collect(),
        DataType::List(_) => {
            let lists = column.as_list::<i32>();
            (0..lists.len())
                .map(|row| optional(&lists.value(row)).map(Avro::Array))
                .collect::<Result<_, _>>()?
        }
        DataType::Struct(fields) => {
            let mut records = vec![Vec::new(); column.len()];
            for (field, values) in fields.iter().zip(column.as_struct().columns()) {
                records
                    .iter_mut()
                    .zip(optional(values)?)
                    .for_each(|(record, value)| record.push((field.name().clone(), value)));
            }
            records.into_iter().map(Avro::Record).collect()
        }
        float if float.is_floating() => cast(DataType::Float64)?
            .as_primitive::<Float64Type>()
            .values()
            .iter()
            .copied()
            .map(Avro::Double)
            .collect(),
        _ => cast(DataType::Int64)?
            .as_primitive::<Int64Type>()
            .values()
            .iter()
            .copied()
            .map(Avro::Long)
            .collect(),
    })
}

fn optional(column: &dyn Array) -> Result<Vec<Avro>, ArrowError> {
    let branch = |(row, value)| {
        if column.is_null(row) {
            Avro::Union(0, Box::new(Avro::Null))
        } else {
            Avro::Union(1, Box::new(value))
        }
    };
    Ok(values(column)?.into_iter().enumerate().map(branch).collect())
}
