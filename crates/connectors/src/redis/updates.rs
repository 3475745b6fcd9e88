//! What a batch changes under each Redis key. Does no I/O.
//!
//! A row with a primary key first takes out whatever row has that key, and is then written like any
//! other. So a batch that is applied twice, wholly or in part, ends the same.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::TimestampNanosecondType;
use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Changes, Fault};

use super::options::{SinkOptions, Target};
use crate::format::cell_text;
use crate::keys::last_of_each_key;

/// Rows that expired longer ago than this are not sent. The margin allows for Redis's own clock.
const CLOCK_MARGIN_MS: i64 = 3_600_000;

pub(super) struct Update {
    pub key: String,
    pub removals: Vec<Removal>,
    pub writes: Vec<Write>,
    /// All the rows that are for this key, with those that a better one makes needless.
    pub offered: Vec<usize>,
}

pub(super) struct Removal {
    pub row: usize,
    pub expiry_ms: i64,
}

pub(super) struct Write {
    /// 0 for never.
    pub expiry_ms: i64,
    /// Compared with the key's lift marker. None if the rows cannot be lifted.
    pub window_end_ms: Option<i64>,
    pub rows: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Candidate {
    expiry_ms: i64,
    window_ns: Option<i64>,
    row: usize,
}

#[derive(Default)]
struct Gathered {
    removals: Vec<Removal>,
    candidates: Vec<Candidate>,
}

/// `at_ms` has the time at which each row was given.
pub(super) fn updates(
    options: &SinkOptions,
    changes: &Changes,
    at_ms: &[i64],
    now_ms: i64,
) -> Result<Vec<Update>, Fault> {
    let rows = &changes.rows;
    let is_keyed = options.is_keyed();
    let counted = match is_keyed {
        true => last_of_each_key(rows, &options.primary_key)?,
        false => Vec::from_iter(0..rows.num_rows()),
    };
    let mut by_key: BTreeMap<String, Gathered> = BTreeMap::new();
    for row in counted {
        let expiry_ms = expiry_ms(options, rows, row, at_ms[row]);
        let has_expired = options.expiry_column.is_some() && expiry_ms < now_ms - CLOCK_MARGIN_MS;
        if has_expired && !options.can_shorten_expiry() {
            continue;
        }
        let gathered = by_key.entry(options.key_of(rows, row)).or_default();
        if is_keyed {
            gathered.removals.push(Removal { row, expiry_ms });
        }
        if !has_expired && !changes.is_deleted.value(row) {
            let window_ns = options.window.as_ref().and_then(|window| time_ns(rows, window.column, row));
            gathered.candidates.push(Candidate { expiry_ms, window_ns, row });
        }
    }
    let update = |(key, Gathered { removals, mut candidates })| {
        let offered = candidates.iter().map(|candidate| candidate.row).collect();
        // Of two rows for one place, the greater stays. A lifetime that counts from the write says
        // nothing about which is newer.
        candidates.sort_unstable_by_key(|&Candidate { expiry_ms, window_ns, row }| {
            Reverse((options.expiry_column.map(|_| expiry_ms), window_ns, row))
        });
        Update { key, removals, writes: writes(options, rows, candidates), offered }
    };
    Ok(by_key.into_iter().map(update).collect())
}

/// `candidates` come best first.
fn writes(options: &SinkOptions, rows: &RecordBatch, mut candidates: Vec<Candidate>) -> Vec<Write> {
    match options.target {
        Target::String => return string_writes(options, &candidates),
        Target::Hash { field } => {
            let mut taken = HashSet::new();
            candidates.retain(|candidate| taken.insert(cell_text(rows.column(field), candidate.row)));
        }
        Target::SortedSet { .. } => {
            let latest_ms = candidates.first().map(|best| best.expiry_ms);
            candidates.retain(|candidate| Some(candidate.expiry_ms) == latest_ms);
        }
    }
    candidates.reverse();
    let write = |alike: &[Candidate]| Write {
        expiry_ms: alike.iter().map(|candidate| candidate.expiry_ms).max().unwrap_or_default(),
        window_end_ms: None,
        rows: alike.iter().map(|candidate| candidate.row).collect(),
    };
    let are_alike = |left: &Candidate, right: &Candidate| {
        options.expiry_column.is_none() || left.expiry_ms == right.expiry_ms
    };
    candidates.chunk_by(are_alike).map(write).collect()
}

/// The best row, and each that would be the best if those before it had been lifted.
fn string_writes(options: &SinkOptions, candidates: &[Candidate]) -> Vec<Write> {
    let mut writes: Vec<Write> = Vec::new();
    for &Candidate { expiry_ms, window_ns, row } in candidates {
        let window_end_ms = window_ns.filter(|_| options.can_be_lifted()).map(|end_ns| end_ns / 1_000_000);
        let outlives = |better: &Write| {
            better
                .window_end_ms
                .is_some_and(|better_ms| window_end_ms.is_none_or(|own_ms| own_ms > better_ms))
        };
        if writes.last().is_none_or(outlives) {
            writes.push(Write { expiry_ms, window_end_ms, rows: vec![row] });
        }
    }
    writes
}

/// 0 for never.
pub(super) fn expiry_ms(options: &SinkOptions, rows: &RecordBatch, row: usize, at_ms: i64) -> i64 {
    match options.expiry_column {
        // Only a deletion gets here with a null.
        Some(column) => {
            time_ns(rows, column, row).map_or(0, |from_ns| from_ns / 1_000_000 + options.ttl_ms.unwrap_or(0))
        }
        None => options.ttl_ms.map_or(0, |ttl_ms| at_ms + ttl_ms),
    }
}

fn time_ns(rows: &RecordBatch, column: usize, row: usize) -> Option<i64> {
    let times = rows.column(column).as_primitive_opt::<TimestampNanosecondType>()?;
    times.is_valid(row).then(|| times.value(row))
}
