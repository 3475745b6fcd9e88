//! Records held in memory in place of a lookup table.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use weir_engine::{Fault, Lookup, Source};

/// By the value of their key field. A later record replaces an earlier one.
pub struct FileLookup(HashMap<String, Arc<[u8]>>);

impl FileLookup {
    pub fn load(source: &mut dyn Source, key_field: &str) -> Result<Self, Fault> {
        let mut records = HashMap::new();
        while !source.open_partitions().is_empty() {
            for batch in source.poll(&[], 1)? {
                let mut payloads = batch.payloads().peekable();
                for (index, record) in batch.records.iter().enumerate() {
                    let bytes = payloads
                        .next_if(|(readable, _)| *readable == index)
                        .map_or(&[][..], |(_, bytes)| bytes);
                    let key =
                        match serde_json::from_slice::<Value>(bytes).unwrap_or_default()[key_field].clone() {
                            Value::String(key) => key,
                            Value::Number(key) => key.to_string(),
                            _ => {
                                return Err(Fault::Permanent(format!(
                                    "line {} of the lookup file has no readable `{key_field}`",
                                    record.position
                                )));
                            }
                        };
                    records.insert(key, bytes.into());
                }
            }
        }
        Ok(Self(records))
    }
}

impl Lookup for FileLookup {
    fn fetch(&self, keys: &[&str]) -> Result<Vec<Option<Arc<[u8]>>>, Fault> {
        Ok(keys.iter().map(|key| self.0.get(*key).cloned()).collect())
    }
}
