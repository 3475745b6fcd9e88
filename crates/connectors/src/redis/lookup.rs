//! Redis strings and hashes as a lookup table, behind a cache.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use weir_engine::{Fault, Found, Lookup};
use weir_plan::{ColumnKind, Options, PlanError, Table};

use super::address::Address;
use super::connection::Connection;
use super::options::address;
use crate::format::Format;

const DEFAULT_CACHE_BYTES: usize = 64 << 20;
/// Short, since people may be blocked or paid on what is looked up.
const DEFAULT_CACHE_TTL: Duration = Duration::from_secs(1);
const ENTRY_OVERHEAD_BYTES: usize = 100;
/// Redis does nothing else while it reads a hash.
const MAX_HASH_FIELDS: usize = 10_000;
const READ: &str = include_str!("read.lua");

#[derive(Clone)]
pub struct LookupOptions {
    pub key_column: String,
    address: Address,
    format: Format,
    cache_bytes: usize,
    cache_ttl: Duration,
}

impl LookupOptions {
    pub(crate) fn read(options: &mut Options, table: &Table, format: Format) -> Result<Self, PlanError> {
        let is_key = |kind: &ColumnKind| matches!(kind, ColumnKind::Metadata(name) if name == "key");
        let mut metadata =
            table.columns.iter().filter(|column| matches!(column.kind, ColumnKind::Metadata(_)));
        let (Some(key), None) = (metadata.next().filter(|column| is_key(&column.kind)), metadata.next())
        else {
            return Err(PlanError::new(table.place, "a lookup table has one METADATA column, FROM 'key'"));
        };
        let cache_bytes = options.integer("lookup.cache.max_bytes")?.map(usize::try_from).transpose();
        let cache_bytes =
            cache_bytes.map_err(|_| options.error("lookup.cache.max_bytes", "a size cannot be negative"))?;
        let cache_ttl =
            options.take("lookup.cache.ttl").map(|text| humantime::parse_duration(&text)).transpose();
        let cache_ttl = cache_ttl
            .map_err(|_| options.error("lookup.cache.ttl", "write a lifetime like INTERVAL '5 seconds'"))?;
        Ok(Self {
            key_column: key.name.clone(),
            address: address(options)?,
            format,
            cache_bytes: cache_bytes.unwrap_or(DEFAULT_CACHE_BYTES),
            cache_ttl: cache_ttl.unwrap_or(DEFAULT_CACHE_TTL),
        })
    }

    pub fn connect(&self) -> Result<Box<dyn Lookup>, Fault> {
        let state = State { connection: Some(Connection::open(&self.address)?), ..State::default() };
        Ok(Box::new(RedisLookup { options: self.clone(), state: Mutex::new(state) }))
    }
}

struct RedisLookup {
    options: LookupOptions,
    state: Mutex<State>,
}

/// When it was fetched, and the value. That a key is absent is cached too.
type Entry = (Instant, Option<Found>);

#[derive(Default)]
struct State {
    connection: Option<Connection>,
    /// When the newer half of the cache is full, it replaces the older.
    newer: HashMap<String, Entry>,
    newer_bytes: usize,
    older: HashMap<String, Entry>,
}

impl Lookup for RedisLookup {
    fn fetch(&self, keys: &[&str]) -> Result<Vec<Option<Found>>, Fault> {
        let (mut state, now) = (self.state.lock().unwrap_or_else(PoisonError::into_inner), Instant::now());
        let (mut values, mut missing) = (Vec::new(), Vec::new());
        for (index, &key) in keys.iter().enumerate() {
            let cached = state
                .newer
                .get(key)
                .or_else(|| state.older.get(key))
                .filter(|(at, _)| now - *at < self.options.cache_ttl);
            values.push(cached.and_then(|(_, value)| value.clone()));
            missing.extend(cached.is_none().then_some(index));
        }
        let asked = Vec::from_iter(missing.iter().map(|&index| keys[index]));
        for (index, found) in missing.into_iter().zip(self.read(&mut state.connection, &asked)?) {
            state.remember(keys[index], (now, found.clone()), self.options.cache_bytes / 2);
            values[index] = found;
        }
        Ok(values)
    }
}

impl RedisLookup {
    /// Drops the connection at a fault.
    fn read(&self, open: &mut Option<Connection>, keys: &[&str]) -> Result<Vec<Option<Found>>, Fault> {
        let address = &self.options.address;
        open.take_if(|connection| connection.is_outdated());
        let mut connection = open.take().map_or_else(|| Connection::open(address), Ok)?;
        let fault = |error| address.fault(&error);
        // A plain GET is far quicker than a script, and fails only for a key of another type.
        let strings = connection.run(keys.iter().map(|key| redis::cmd("GET").arg(key).clone()).collect());
        let found = match strings {
            Ok(strings) => {
                strings.into_iter().map(|value: Option<Vec<u8>>| Some(Ok(value?.into()))).collect()
            }
            Err(error) if error.to_string().contains("WRONGTYPE") => {
                let script = |key| redis::cmd("EVAL").arg(READ).arg(1).arg(key).arg(MAX_HASH_FIELDS).clone();
                let replies: Vec<Vec<Vec<u8>>> =
                    connection.run(keys.iter().map(script).collect()).map_err(fault)?;
                replies.iter().map(|reply| self.record(reply)).collect()
            }
            Err(error) => return Err(fault(error)),
        };
        *open = Some(connection);
        Ok(found)
    }

    /// From a reply of read.lua.
    fn record(&self, reply: &[Vec<u8>]) -> Option<Found> {
        let (kind, contents) = reply.split_first()?;
        Some(match (kind.as_slice(), contents) {
            (b"string", [value]) => Ok(value.as_slice().into()),
            (b"hash", fields) if self.options.format != Format::RawString => as_json_object(fields),
            _ => Err(format!("it is a Redis {}", String::from_utf8_lossy(kind))),
        })
    }
}

/// Takes each field's name and then its value.
fn as_json_object(fields: &[Vec<u8>]) -> Found {
    let text = |bytes| str::from_utf8(bytes).map_err(|_| "the hash is not valid UTF-8");
    let mut object = serde_json::Map::new();
    for [name, value] in fields.as_chunks().0 {
        object.insert(text(name)?.to_owned(), text(value)?.into());
    }
    Ok(serde_json::Value::Object(object).to_string().into_bytes().into())
}

impl State {
    fn remember(&mut self, key: &str, entry: Entry, half_bytes: usize) {
        let record = entry.1.as_ref().and_then(|found| found.as_ref().ok());
        let bytes = key.len() + record.map_or(0, |record| record.len()) + ENTRY_OVERHEAD_BYTES;
        if self.newer_bytes + bytes > half_bytes {
            (self.older, self.newer_bytes) = (std::mem::take(&mut self.newer), 0);
        }
        if bytes <= half_bytes {
            self.newer_bytes += bytes;
            self.newer.insert(key.to_owned(), entry);
        }
    }
}
