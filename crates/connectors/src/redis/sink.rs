//! Writes rows to Redis so that writing them again, or writing older ones, changes nothing.

use std::collections::BTreeMap;

use chrono::Utc;
use datafusion::arrow::array::{Array, AsArray, UInt32Array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::TimestampNanosecondType;
use datafusion::arrow::record_batch::RecordBatch;
use redis::Cmd;
use weir_engine::{Fault, Output, Screen, Sink};

use super::options::{KeyPart, SinkOptions, Target};
use super::server::Connection;
use crate::format::cell_text;

const WRITE: &str = include_str!("write.lua");
/// Keeps each script short, since Redis does nothing else meanwhile.
const KEYS_PER_SCRIPT: usize = 256;
/// Rows that expired longer ago than this are not sent. The margin allows for Redis's own clock.
const CLOCK_MARGIN_MS: i64 = 3_600_000;

pub(crate) fn connect_sink(options: &SinkOptions) -> Result<Output, Fault> {
    let sink = RedisSink { connection: Some(options.address.connect()?), options: options.clone() };
    Ok(Output { screen: Some(Box::new(options.clone())), sink: Some(Box::new(sink)) })
}

struct RedisSink {
    options: SinkOptions,
    connection: Option<Connection>,
}

/// What one key is to hold.
#[derive(Default)]
struct Write {
    expiry_ms: i64,
    rows: Vec<usize>,
}

impl Sink for RedisSink {
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault> {
        let writes = self.writes(rows);
        if writes.is_empty() {
            return Ok(());
        }
        let mut connection = self.connection.take().map_or_else(|| self.options.address.connect(), Ok)?;
        let scripts = writes.chunks(if connection.is_cluster() { 1 } else { KEYS_PER_SCRIPT });
        let scripts: Vec<Cmd> = scripts.map(|writes| self.script(rows, writes)).collect::<Result<_, _>>()?;
        connection.run::<i64>(scripts)?;
        self.connection = Some(connection);
        Ok(())
    }
}

impl RedisSink {
    /// For each key, the rows that would be left after writing all of them in order.
    fn writes(&self, rows: &RecordBatch) -> Vec<(String, Write)> {
        let (options, now_ms) = (&self.options, Utc::now().timestamp_millis());
        let times =
            options.expiry_column.map(|column| rows.column(column).as_primitive::<TimestampNanosecondType>());
        let mut writes: BTreeMap<String, Write> = BTreeMap::new();
        for row in 0..rows.num_rows() {
            let expiry_ms = match times {
                Some(times) => times.value(row) / 1_000_000 + options.ttl_ms.unwrap_or(0),
                None => options.ttl_ms.map_or(0, |ttl_ms| now_ms + ttl_ms),
            };
            if times.is_some() && expiry_ms < now_ms - CLOCK_MARGIN_MS {
                continue;
            }
            let write = writes.entry(options.key_of(rows, row)).or_default();
            let replaces = match options.target {
                _ if expiry_ms < write.expiry_ms => continue,
                Target::String => true,
                Target::SortedSet { .. } => expiry_ms > write.expiry_ms,
                Target::Hash { .. } => false,
            };
            if replaces {
                write.rows.clear();
            }
            write.expiry_ms = expiry_ms;
            write.rows.push(row);
        }
        writes.into_iter().collect()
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
        script.arg(WRITE).arg(writes.len());
        script.arg(writes.iter().map(|(key, _)| key).collect::<Vec<_>>());
        script.arg(command).arg(self.options.expiry_column.is_some());
        let mut next = 0;
        for (_, write) in writes {
            script.arg(write.expiry_ms).arg(write.rows.len() * arguments_per_row);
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

impl Screen for SinkOptions {
    fn refusals(&self, rows: &RecordBatch) -> Vec<(usize, String)> {
        let mut needed = Vec::from_iter(self.expiry_column);
        needed.extend(
            self.key
                .iter()
                .filter_map(|part| if let KeyPart::Column(column) = part { Some(*column) } else { None }),
        );
        let mut refusals = Vec::new();
        match self.target {
            Target::String => {}
            Target::Hash { field } => needed.push(field),
            Target::SortedSet { member, score } => {
                needed.extend([member, score]);
                let is_nan =
                    |&row: &usize| cell_text(rows.column(score), row).is_some_and(|score| score == "NaN");
                let scores = (0..rows.num_rows()).filter(|_| rows.column(score).data_type().is_floating());
                refusals
                    .extend(scores.filter(is_nan).map(|row| (row, "its score is not a number".to_owned())));
            }
        }
        for column in needed.into_iter().filter(|&column| rows.column(column).null_count() > 0) {
            let nulls = (0..rows.num_rows()).filter(|&row| rows.column(column).is_null(row));
            refusals.extend(nulls.map(|row| {
                (row, format!("Redis needs `{}`, and it is null", rows.schema_ref().field(column).name()))
            }));
        }
        refusals
    }
}
