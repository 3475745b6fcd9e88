//! Respells Avro records as JSON, so that fields match columns by name under any writer's schema.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use datafusion::arrow::datatypes::{DataType, Field};
use weir_engine::{Decoded, Decoder, Fault, MAX_RECORD_BYTES, Payload, RawBatch};
use weir_plan::{ColumnKind, Options, PlanError, Table};

use super::registry::{Registry, TIME_OPTION};
use super::schema::WriterSchema;
use crate::format::{Format, TimeFormat};

/// Garbage can name any id, so what was learned is forgotten past this many.
const MAX_KNOWN_SCHEMAS: usize = 10_000;

/// The format of the JSON that a source's records are respelled as.
pub(crate) fn source_format(options: &mut Options) -> Result<Format, PlanError> {
    let units = [
        ("unix_seconds", TimeFormat::UnixSeconds),
        ("unix_millis", TimeFormat::UnixMillis),
        ("unix_micros", TimeFormat::UnixMicros),
        ("unix_nanos", TimeFormat::UnixNanos),
    ];
    Ok(options.choice(TIME_OPTION, &units)?.map_or(Format::JSON, Format::Json))
}

pub(crate) struct AvroDecoder {
    registry: Registry,
    /// The columns that records fill, except those of type `JSON`, as one struct.
    row: DataType,
    json: Box<dyn Decoder>,
    /// By id: the schema, or why its records cannot be read.
    known: RwLock<HashMap<u32, Result<Arc<WriterSchema>, String>>>,
}

impl AvroDecoder {
    pub fn new(registry: Registry, table: &Table, json: Box<dyn Decoder>) -> Self {
        // A damaged length must not reserve more than any record can hold.
        apache_avro::util::max_allocation_bytes(MAX_RECORD_BYTES);
        let typed =
            table.columns.iter().filter(|column| column.kind == ColumnKind::Payload && !column.is_json);
        let fields = typed.map(|column| Field::new(&column.name, column.data_type.clone(), true));
        Self { registry, row: DataType::Struct(fields.collect()), json, known: RwLock::default() }
    }

    fn to_json(&self, bytes: &[u8]) -> Result<String, String> {
        let (id, datum) = unframe(bytes)
            .ok_or("the record does not start with a zero byte and a schema id, as Confluent's Avro does")?;
        let writer = self.known.read().unwrap_or_else(PoisonError::into_inner).get(&id).cloned();
        let writer = writer.unwrap_or_else(|| Err(format!("the schema {id} was not fetched")))?;
        let value = writer.decode(datum);
        let value = value.map_err(|problem| format!("the record does not fit its schema {id}: {problem}"))?;
        Ok(writer.respell(value, &writer.meaning, Some(&self.row)).to_string())
    }
}

fn unframe(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (id, datum) = bytes.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), datum))
}

impl Decoder for AvroDecoder {
    fn prepare(&self, batches: &[RawBatch]) -> Result<(), Fault> {
        let mut known = self.known.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() > MAX_KNOWN_SCHEMAS {
            known.clear();
        }
        for (id, _) in batches.iter().flat_map(RawBatch::payloads).filter_map(|(_, bytes)| unframe(bytes)) {
            if let std::collections::hash_map::Entry::Vacant(unknown) = known.entry(id) {
                let text = self.registry.schema(id)?;
                unknown.insert(
                    text.and_then(|text| WriterSchema::parse(&text).map(Arc::new))
                        .map_err(|problem| format!("cannot use the schema {id}: {problem}")),
                );
            }
        }
        Ok(())
    }

    fn decode(&self, batch: &RawBatch) -> Decoded {
        let (mut respelled, mut rejected) =
            (RawBatch::new(batch.origin.clone(), batch.partition), Vec::new());
        for (index, record) in batch.records.iter().enumerate() {
            let json = match &record.payload {
                Payload::Bytes(range) => self
                    .to_json(&batch.bytes[range.clone()])
                    .and_then(within_limit)
                    .map_err(|reason| rejected.push((index, reason)))
                    .ok(),
                _ => None,
            };
            let key = record.key.clone().map(|key| &batch.bytes[key]);
            respelled.push(record.position, record.stamped_ms, key, json.as_deref().map(str::as_bytes));
        }
        let mut decoded = self.json.decode(&respelled);
        for (_, reason) in &mut decoded.rejected {
            *reason = reason.replace("json.timestamp_format", TIME_OPTION);
        }
        decoded.rejected.extend(rejected);
        decoded
    }
}

fn within_limit(json: String) -> Result<String, String> {
    if json.len() <= MAX_RECORD_BYTES {
        Ok(json)
    } else {
        Err(format!("the record unpacks to more than {MAX_RECORD_BYTES} bytes"))
    }
}
