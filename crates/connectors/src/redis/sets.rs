//! Sorted sets whose rows arrive in pieces, as they do from a topic.

use std::collections::HashMap;

use chrono::Utc;
use datafusion::arrow::array::{AsArray, BooleanArray};
use datafusion::arrow::compute::{concat_batches, filter_record_batch};
use datafusion::arrow::datatypes::TimestampNanosecondType;
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::record_batch::RecordBatch;

use super::options::{KeyPart, SinkOptions, Target};

/// Allows for Redis's own clock.
const CLOCK_MARGIN_MS: i64 = 3_600_000;

/// The rows so far of each key's newest window. A write replaces a set, so it must hold them all.
#[derive(Default)]
pub(crate) struct OpenSets(Option<RecordBatch>);

impl SinkOptions {
    /// The positions of the columns that make up a key.
    pub fn key_columns(&self) -> Vec<usize> {
        let columns = self.key.iter().filter_map(|part| match part {
            KeyPart::Column(column) => Some(*column),
            KeyPart::Text(_) => None,
        });
        columns.collect()
    }
}

impl OpenSets {
    /// Returns `rows` together with the earlier rows of the same sets.
    pub fn complete(&mut self, options: &SinkOptions, rows: &RecordBatch) -> Result<RecordBatch, ArrowError> {
        let (Target::SortedSet { .. }, Some(expiry_column)) = (options.target, options.expiry_column) else {
            return Ok(rows.clone());
        };
        let all = concat_batches(rows.schema_ref(), self.0.iter().chain([rows]))?;
        let first_new = all.num_rows() - rows.num_rows();
        let times = all.column(expiry_column).as_primitive::<TimestampNanosecondType>().values();
        let keys: Vec<String> = (0..all.num_rows()).map(|row| options.key_of(&all, row)).collect();
        // By key: its newest time, and whether `rows` have it.
        let mut newest: HashMap<&str, (i64, bool)> = HashMap::new();
        for (row, key) in keys.iter().enumerate() {
            let entry = newest.entry(key).or_insert((times[row], false));
            *entry = (entry.0.max(times[row]), row >= first_new);
        }
        let oldest_ms = Utc::now().timestamp_millis() - CLOCK_MARGIN_MS - options.ttl_ms.unwrap_or(0);
        let chosen = |only_touched: bool| {
            let keep = keys.iter().zip(times).map(|(key, &time)| {
                let (newest, is_touched) = newest[key.as_str()];
                Some(time == newest && time / 1_000_000 >= oldest_ms && (is_touched || !only_touched))
            });
            filter_record_batch(&all, &keep.collect::<BooleanArray>())
        };
        self.0 = Some(chosen(false)?);
        chosen(true)
    }
}
