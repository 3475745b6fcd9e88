//! Undecoded records to a table's stored columns.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BinaryArray, Int64Array, TimestampMillisecondArray, new_empty_array,
};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use serde::de::IgnoredAny;
use weir_engine::{Decoded, Decoder, Origin, RawBatch};
use weir_plan::{ColumnKind, PlanError, TIMESTAMP, Table, suggestion, type_name};

use super::column::Column;
use super::json::Object;
use super::{Format, TimeFormat};

const METADATA: &[(&str, &[DataType])] = &[
    ("offset_id", &[DataType::Int64]),
    ("partition", &[DataType::Int32, DataType::Int64]),
    ("topic", &[DataType::Utf8]),
    ("timestamp", &[DataType::Int64, TIMESTAMP]),
    ("key", &[DataType::Binary, DataType::Utf8]),
];

pub(super) fn check_metadata(key: &str, column: &weir_plan::Column) -> Result<(), PlanError> {
    match METADATA.iter().find(|(known, _)| *known == key) {
        Some((_, types)) if types.contains(&column.data_type) => Ok(()),
        Some((_, types)) => {
            let types: Vec<String> = types.iter().map(type_name).collect();
            Err(PlanError::new(column.place, format!("the metadata '{key}' is a {}", types.join(" or a "))))
        }
        None => Err(PlanError::new(column.place, format!("there is no metadata '{key}'"))
            .with_help(suggestion(key, METADATA.iter().map(|(known, _)| *known)))),
    }
}

pub(super) struct TableDecoder {
    format: Format,
    columns: Vec<weir_plan::Column>,
}

impl TableDecoder {
    pub fn new(format: Format, table: &Table) -> Self {
        Self { format, columns: table.stored_columns().cloned().collect() }
    }

    fn payload_columns(&self, batch: &RawBatch, decoded: &mut Decoded) -> Result<Vec<ArrayRef>, ArrowError> {
        let rows = batch.records.len();
        match self.format {
            Format::RawString => {
                let mut lines = Column::new(&DataType::Utf8, TimeFormat::Rfc3339, rows);
                lines.reserve_text(batch.bytes.len());
                let is_json =
                    self.columns.iter().any(|column| column.is_json && column.kind == ColumnKind::Payload);
                each_text(batch, decoded, |text, _| {
                    match is_json.then(|| serde_json::from_str::<IgnoredAny>(text)) {
                        Some(Err(error)) => Err(format!("the JSON is invalid: {error}")),
                        _ => lines.push_text(text),
                    }
                });
                Ok(vec![lines.finish()?])
            }
            Format::Json(time_format) => {
                let fields = self.columns.iter().filter(|column| column.kind == ColumnKind::Payload);
                let fields = fields
                    .map(|column| (column.name.as_str(), &column.data_type, column.nullable, column.is_json));
                let (mut object, mut found) = (Object::new(fields, time_format, rows), Vec::new());
                each_text(batch, decoded, |text, row| {
                    object.push(text, &mut found).inspect_err(|_| object.truncate(row))
                });
                object.finish()
            }
        }
    }

    fn try_decode(&self, batch: &RawBatch) -> Result<Decoded, ArrowError> {
        let mut decoded = Decoded {
            columns: Vec::new(),
            records: Vec::with_capacity(batch.records.len()),
            rejected: Vec::new(),
        };
        decoded.columns = self.payload_columns(batch, &mut decoded)?;
        for (position, column) in self.columns.iter().enumerate() {
            if let ColumnKind::Metadata(key) = &column.kind {
                decoded
                    .columns
                    .insert(position, cast(&metadata(key, batch, &decoded.records), &column.data_type)?);
            }
        }
        Ok(decoded)
    }
}

impl Decoder for TableDecoder {
    fn decode(&self, batch: &RawBatch) -> Decoded {
        self.try_decode(batch).unwrap_or_else(|error| Decoded {
            columns: self.columns.iter().map(|column| new_empty_array(&column.data_type)).collect(),
            records: Vec::new(),
            rejected: batch.payloads().map(|(record, _)| (record, error.to_string())).collect(),
        })
    }
}

/// Calls `push` with each record's text and the row it would become.
fn each_text<'a>(
    batch: &'a RawBatch,
    decoded: &mut Decoded,
    mut push: impl FnMut(&'a str, usize) -> Result<(), String>,
) {
    for (record, bytes) in batch.payloads() {
        let text = simdutf8::compat::from_utf8(bytes)
            .map_err(|error| format!("the record is not valid UTF-8 at byte {}", error.valid_up_to()));
        match text.and_then(|text| push(text.strip_prefix('\u{feff}').unwrap_or(text), decoded.records.len()))
        {
            Ok(()) => decoded.records.push(record as i64),
            Err(reason) => decoded.rejected.push((record, reason)),
        }
    }
}

fn metadata(key: &str, batch: &RawBatch, records: &[i64]) -> ArrayRef {
    let records = records.iter().map(|&record| &batch.records[record as usize]);
    let (Origin::Topic(name) | Origin::File(name)) = &batch.origin;
    match key {
        "offset_id" => Arc::new(Int64Array::from_iter_values(records.map(|record| record.position))),
        "partition" => Arc::new(Int64Array::from_value(batch.partition.into(), records.len())),
        "timestamp" => {
            Arc::new(TimestampMillisecondArray::from_iter(records.map(|record| record.stamped_ms)))
        }
        "key" => Arc::new(BinaryArray::from_iter(
            records.map(|record| record.key.clone().map(|key| &batch.bytes[key])),
        )),
        _ => Arc::new(BinaryArray::from_iter_values(records.map(|_| name.as_bytes()))),
    }
}
