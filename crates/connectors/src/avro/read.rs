//! Respells Avro records as JSON, so that fields match columns by name under any writer's schema.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use apache_avro::Schema;
use apache_avro::schema::Name;
use apache_avro::types::Value as Avro;
use datafusion::arrow::datatypes::{Decimal256Type, DecimalType, i256};
use serde_json::Value as Json;
use weir_engine::{Decoded, Decoder, Fault, MAX_RECORD_BYTES, Payload, RawBatch};

use super::registry::Registry;
use crate::format::time_text;

/// Garbage can name any id, so what was learned is forgotten past this many.
const MAX_KNOWN_SCHEMAS: usize = 10_000;

pub(crate) struct AvroDecoder {
    registry: Registry,
    json: Box<dyn Decoder>,
    /// By id: the schema, or why its records cannot be read.
    known: RwLock<HashMap<u32, Result<Arc<Writer>, String>>>,
}

struct Writer {
    schema: Schema,
    named: HashMap<Name, Schema>,
}

impl AvroDecoder {
    pub fn new(registry: Registry, json: Box<dyn Decoder>) -> Self {
        // A damaged length must not reserve more than any record can hold.
        apache_avro::util::max_allocation_bytes(MAX_RECORD_BYTES);
        Self { registry, json, known: RwLock::default() }
    }

    fn to_json(&self, bytes: &[u8]) -> Result<String, String> {
        let (id, mut datum) = unframe(bytes)
            .ok_or("the record does not start with a zero byte and a schema id, as Confluent's Avro does")?;
        let writer = self.known.read().unwrap_or_else(PoisonError::into_inner).get(&id).cloned();
        let writer = writer.unwrap_or_else(|| Err(format!("the schema {id} was not fetched")))?;
        let value = apache_avro::from_avro_datum(&writer.schema, &mut datum, None);
        let value = value.map_err(|error| format!("the record does not fit its schema {id}: {error}"))?;
        // The library reads some values that are cut off as null.
        if !datum.is_empty() || !value.validate(&writer.schema) {
            return Err(format!("the record does not fit its schema {id}"));
        }
        Ok(writer.json(value, &writer.schema).to_string())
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
                let text = self.registry.schema(id)?.ok_or("the registry does not have it".to_owned());
                unknown.insert(
                    text.and_then(|text| Writer::parse(&text))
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

impl Writer {
    fn parse(text: &str) -> Result<Arc<Self>, String> {
        let schema = Schema::parse_str(text).map_err(|error| error.to_string())?;
        let mut named = HashMap::new();
        collect_names(&schema, &mut named)?;
        Ok(Arc::new(Self { schema, named }))
    }

    fn json(&self, value: Avro, schema: &Schema) -> Json {
        let time = |count: i64, unit_ns: i64| {
            count.checked_mul(unit_ns).map_or(Json::from("out of range"), |time_ns| time_text(time_ns).into())
        };
        match (value, schema) {
            (value, Schema::Ref { name }) => self.json(value, self.named.get(name).unwrap_or(&Schema::Null)),
            (Avro::Union(branch, value), Schema::Union(union)) => {
                self.json(*value, union.variants().get(branch as usize).unwrap_or(schema))
            }
            (Avro::Record(fields), Schema::Record(record)) => fields
                .into_iter()
                .zip(&record.fields)
                .map(|((name, value), field)| (name, self.json(value, &field.schema)))
                .collect(),
            (Avro::Array(items), Schema::Array(array)) => {
                items.into_iter().map(|item| self.json(item, &array.items)).collect()
            }
            (Avro::Map(entries), Schema::Map(map)) => {
                entries.into_iter().map(|(key, value)| (key, self.json(value, &map.types))).collect()
            }
            (Avro::Decimal(unscaled), Schema::Decimal(decimal)) => {
                let digits = Vec::<u8>::try_from(unscaled)
                    .ok()
                    .filter(|bytes| bytes.len() <= 32)
                    .zip(i8::try_from(decimal.scale).ok());
                digits
                    .map_or("out of range".to_owned(), |(bytes, scale)| {
                        Decimal256Type::format_decimal(widened(&bytes), 76, scale)
                    })
                    .into()
            }
            (Avro::Date(days), _) => time(days.into(), 86_400_000_000_000),
            (Avro::TimestampMillis(count) | Avro::LocalTimestampMillis(count), _) => time(count, 1_000_000),
            (Avro::TimestampMicros(count) | Avro::LocalTimestampMicros(count), _) => time(count, 1_000),
            (Avro::TimestampNanos(count) | Avro::LocalTimestampNanos(count), _) => time(count, 1),
            // As text, NaN and infinity survive.
            (Avro::Double(number), _) if !number.is_finite() => number.to_string().into(),
            (Avro::Float(number), _) => {
                number.to_string().parse().unwrap_or_else(|_| number.to_string().into())
            }
            (other, _) => Json::try_from(other).unwrap_or_default(),
        }
    }
}

/// A big-endian two's complement number of up to 32 bytes.
fn widened(bytes: &[u8]) -> i256 {
    let mut wide = [if bytes.first().is_some_and(|first| *first >= 0x80) { 0xff } else { 0 }; 32];
    wide[32 - bytes.len()..].copy_from_slice(bytes);
    i256::from_be_bytes(wide)
}

/// A name is added once its definition is complete, so one that is met earlier contains itself.
fn collect_names(schema: &Schema, named: &mut HashMap<Name, Schema>) -> Result<(), String> {
    match schema {
        Schema::Ref { name } if !named.contains_key(name) => {
            return Err(format!("`{name}` contains itself, and so has no depth limit"));
        }
        Schema::Ref { .. } => return Ok(()),
        Schema::Record(record) => {
            record.fields.iter().try_for_each(|field| collect_names(&field.schema, named))?
        }
        Schema::Union(union) => {
            union.variants().iter().try_for_each(|variant| collect_names(variant, named))?
        }
        Schema::Array(array) => collect_names(&array.items, named)?,
        Schema::Map(map) => collect_names(&map.types, named)?,
        _ => {}
    }
    let name = if let Schema::Decimal(decimal) = schema { decimal.inner.name() } else { schema.name() };
    named.extend(name.map(|name| (name.clone(), schema.clone())));
    Ok(())
}
