//! Writes rows to Redis so that writing them again, or writing older ones, replaces nothing newer.

use std::collections::{BTreeMap, HashSet};

use chrono::Utc;
use datafusion::arrow::array::{Array, AsArray, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::TimestampNanosecondType;
use datafusion::arrow::record_batch::RecordBatch;
use redis::{Cmd, ErrorKind, ServerErrorKind};
use weir_engine::{Fault, Output, Sink};

use super::options::{SinkOptions, Target};
use super::server::{Address, Connection};
use crate::format::cell_text;

const WRITE: &str = include_str!("write.lua");
/// Keeps each script short, since Redis does nothing else meanwhile.
const KEYS_PER_SCRIPT: usize = 256;
/// Rows that expired longer ago than this are not sent. The margin allows for Redis's own clock.
const CLOCK_MARGIN_MS: i64 = 3_600_000;

pub(crate) fn connect_sink(options: &SinkOptions) -> Result<Output, Fault> {
    let sink = RedisSink {
        connection: Some(options.address.connect_to_write()?),
        options: options.clone(),
        is_sharded: false,
        refusals: Vec::new(),
    };
    Ok(Output { validator: Some(Box::new(options.clone())), sink: Some(Box::new(sink)) })
}

struct RedisSink {
    options: SinkOptions,
    connection: Option<Connection>,
    /// The server looks like a single one, but has refused a script that spans slots.
    is_sharded: bool,
    refusals: Vec<(usize, String)>,
}

/// What one key is to hold.
struct Write {
    expiry_ms: i64,
    /// Compared with the key's lift marker. None if the rows cannot be lifted.
    window_end_ms: Option<i64>,
    rows: Vec<usize>,
}

impl Write {
    /// Whether `other` is needless, whatever has been lifted.
    fn covers(&self, other: &Self) -> bool {
        self.expiry_ms >= other.expiry_ms && self.window_end_ms >= other.window_end_ms
    }
}

impl Sink for RedisSink {
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault> {
        let writes = self.writes(rows);
        if writes.is_empty() {
            return Ok(());
        }
        let mut connection =
            self.connection.take().map_or_else(|| self.options.address.connect_to_write(), Ok)?;
        let refused = self.send(&mut connection, rows, &writes)?;
        self.connection = Some(connection);
        for (key, write) in writes.iter().filter(|(key, _)| refused.contains(key)) {
            let reason = format!("the Redis key `{key}` holds a value of another type");
            self.refusals.extend(write.rows.iter().map(|&row| (row, reason.clone())));
        }
        Ok(())
    }

    fn take_refusals(&mut self) -> Vec<(usize, String)> {
        std::mem::take(&mut self.refusals)
    }
}

impl RedisSink {
    /// Returns the keys that hold another type.
    fn send(
        &mut self,
        connection: &mut Connection,
        rows: &RecordBatch,
        writes: &[(String, Write)],
    ) -> Result<HashSet<String>, Fault> {
        let spans_slots = !connection.is_cluster() && !self.is_sharded;
        let scripts = writes.chunks(if spans_slots { KEYS_PER_SCRIPT } else { 1 });
        let scripts: Vec<Cmd> = scripts.map(|writes| self.script(rows, writes)).collect::<Result<_, _>>()?;
        match connection.run::<Vec<String>>(scripts) {
            Ok(refused) => Ok(refused.into_iter().flatten().collect()),
            Err(error) if spans_slots && error.kind() == ErrorKind::Server(ServerErrorKind::CrossSlot) => {
                self.is_sharded = true;
                self.send(connection, rows, writes)
            }
            Err(error) => Err(self.options.address.fault(&error)),
        }
    }

    /// For each key, the rows that would be left after writing all of them in order.
    fn writes(&self, rows: &RecordBatch) -> Vec<(String, Write)> {
        let (options, now_ms) = (&self.options, Utc::now().timestamp_millis());
        let times =
            options.expiry_column.map(|column| rows.column(column).as_primitive::<TimestampNanosecondType>());
        let window_ends = rows
            .column_by_name("window_end")
            .and_then(|column| column.as_primitive_opt::<TimestampNanosecondType>())
            .filter(|_| times.is_some() && matches!(options.target, Target::String));
        let mut writes: BTreeMap<String, Vec<Write>> = BTreeMap::new();
        for row in 0..rows.num_rows() {
            let expiry_ms = match times {
                Some(times) => times.value(row) / 1_000_000 + options.ttl_ms.unwrap_or(0),
                None => options.ttl_ms.map_or(0, |ttl_ms| now_ms + ttl_ms),
            };
            if times.is_some() && expiry_ms < now_ms - CLOCK_MARGIN_MS {
                continue;
            }
            let window_end_ms =
                window_ends.filter(|ends| ends.is_valid(row)).map(|ends| ends.value(row) / 1_000_000);
            let new = Write { expiry_ms, window_end_ms, rows: vec![row] };
            let kept = writes.entry(options.key_of(rows, row)).or_default();
            match (options.target, kept.last_mut()) {
                // A newer row that expires sooner is sent too, in case the older one was lifted.
                (Target::String, _) | (_, None) => {
                    kept.retain(|old| !new.covers(old));
                    if !kept.iter().any(|old| old.covers(&new)) {
                        kept.push(new);
                    }
                }
                (_, Some(old)) if expiry_ms == old.expiry_ms => old.rows.push(row),
                (Target::Hash { .. }, Some(_)) => kept.push(new),
                (Target::SortedSet { .. }, Some(old)) if expiry_ms > old.expiry_ms => *old = new,
                (Target::SortedSet { .. }, Some(_)) => {}
            }
        }
        let writes = writes.into_iter();
        writes.flat_map(|(key, kept)| kept.into_iter().map(move |write| (key.clone(), write))).collect()
    }

    fn script(&self, rows: &RecordBatch, writes: &[(String, Write)]) -> Result<Cmd, Fault> {
        let (command, arguments_per_row) = match self.options.target {
            Target::String => ("SET", 1),
            Target::Hash { .. } => ("HSET", 2),
            Target::SortedSet { .. } => ("ZADD", 2),
        };
        let chosen = writes.iter().flat_map(|(_, write)| write.rows.iter().map(|&row| row as u32));
        let chosen = take_record_batch(rows, &chosen.collect::<UInt32Array>());
        let chosen = chosen.map_err(|error| Fault::Permanent(error.to_string()))?;
        let (encoded, text) = (self.options.format.encode(&chosen)?, |column: usize, row| {
            cell_text(chosen.column(column), row)
        });
        let mut script = redis::cmd("EVAL");
        let keys = writes.iter().flat_map(|(key, write)| {
            [key.clone()].into_iter().chain(write.window_end_ms.map(|_| Address::lift_marker(key)))
        });
        let keys: Vec<String> = keys.collect();
        script.arg(WRITE).arg(keys.len()).arg(keys);
        script.arg(command).arg(self.options.expiry_column.is_some()).arg(Utc::now().timestamp_millis());
        let mut next = 0;
        for (_, write) in writes {
            let window_end = write.window_end_ms.map(|time_ms| time_ms.to_string()).unwrap_or_default();
            script.arg(write.expiry_ms).arg(window_end).arg(write.rows.len() * arguments_per_row);
            for row in next..next + write.rows.len() {
                match self.options.target {
                    Target::String => script.arg(encoded.record(row)),
                    Target::Hash { field } => script.arg(text(field, row)).arg(encoded.record(row)),
                    Target::SortedSet { member, score } => {
                        script.arg(text(score, row)).arg(text(member, row))
                    }
                };
            }
            next += write.rows.len();
        }
        Ok(script)
    }
}
