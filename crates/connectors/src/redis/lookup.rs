//! Redis strings as a lookup table, behind a cache.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use redis::Value;
use weir_engine::{Fault, Lookup};
use weir_plan::{ColumnKind, Options, PlanError, Table};

use super::options::address;
use super::server::{Address, Connection};

const DEFAULT_CACHE_BYTES: usize = 64 << 20;
/// Short, since people may be blocked or paid on what is looked up.
const DEFAULT_CACHE_TTL: Duration = Duration::from_secs(1);
const ENTRY_OVERHEAD_BYTES: usize = 100;
/// Unlike GET, MGET takes a key of another type as absent, so no row can stop the job. A cluster
/// pipeline carries it only inside a script.
const READ: &str = "return redis.call('MGET', KEYS[1])";

#[derive(Clone)]
pub struct LookupOptions {
    pub key_column: String,
    address: Address,
    cache_bytes: usize,
    cache_ttl: Duration,
}

impl LookupOptions {
    pub(crate) fn read(options: &mut Options, table: &Table) -> Result<Self, PlanError> {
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
            cache_bytes: cache_bytes.unwrap_or(DEFAULT_CACHE_BYTES),
            cache_ttl: cache_ttl.unwrap_or(DEFAULT_CACHE_TTL),
        })
    }

    pub fn connect(&self) -> Result<Box<dyn Lookup>, Fault> {
        let state = State { connection: Some(self.address.connect()?), ..State::default() };
        Ok(Box::new(RedisLookup { options: self.clone(), state: Mutex::new(state) }))
    }
}

struct RedisLookup {
    options: LookupOptions,
    state: Mutex<State>,
}

/// When it was fetched, and the value. That a key is absent is cached too.
type Entry = (Instant, Option<Arc<[u8]>>);

#[derive(Default)]
struct State {
    connection: Option<Connection>,
    /// When the newer half of the cache is full, it replaces the older.
    newer: HashMap<String, Entry>,
    newer_bytes: usize,
    older: HashMap<String, Entry>,
}

impl Lookup for RedisLookup {
    fn fetch(&self, keys: &[&str]) -> Result<Vec<Option<Arc<[u8]>>>, Fault> {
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
        let mut connection = state.connection.take().map_or_else(|| self.options.address.connect(), Ok)?;
        let replies: Vec<Vec<Value>> = connection.run(
            missing
                .iter()
                .map(|&index| redis::cmd("EVAL").arg(READ).arg(1).arg(keys[index]).clone())
                .collect(),
        )?;
        state.connection = Some(connection);
        for (index, mut reply) in missing.into_iter().zip(replies) {
            values[index] =
                if let Some(Value::BulkString(bytes)) = reply.pop() { Some(bytes.into()) } else { None };
            state.remember(keys[index], (now, values[index].clone()), self.options.cache_bytes / 2);
        }
        Ok(values)
    }
}

impl State {
    fn remember(&mut self, key: &str, entry: Entry, half_bytes: usize) {
        let bytes = key.len() + entry.1.as_ref().map_or(0, |value| value.len()) + ENTRY_OVERHEAD_BYTES;
        if self.newer_bytes + bytes > half_bytes {
            (self.older, self.newer_bytes) = (std::mem::take(&mut self.newer), 0);
        }
        if bytes <= half_bytes {
            self.newer_bytes += bytes;
            self.newer.insert(key.to_owned(), entry);
        }
    }
}
