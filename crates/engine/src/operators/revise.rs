//! Stands before a sink with a primary key, and turns withdrawals into the rows that it gains and loses.
//!
//! Of several rows with one key the sink holds the last, in the order in which results are written.

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::common::Result;
use foldhash::HashSet;
use weir_state::{Key, KeyHasher, RowEncoder};

use super::operator::{Context, Delta, Operator};
use super::order::sorted;
use super::retained::{Earlier, Retained, revised_times, without_final};
use crate::error::Error;
use crate::groups::Groups;
use crate::rows::Rows;
use crate::tags::{ADDED, RETRACTED};

/// While a revision is worked out, the sign of a row that it neither adds nor retracts.
const UNCHANGED: i8 = 0;

pub(super) struct Revise {
    primary_key: Vec<usize>,
    /// Otherwise a row of any other window may hold the same key.
    key_names_window: bool,
    retained: Retained,
}

impl Revise {
    pub fn new(sink: &weir_plan::Sink) -> Self {
        let primary_key = sink.table.primary_key.clone();
        Self { primary_key, key_names_window: sink.key_names_window, retained: Retained::new(0) }
    }

    /// For each key whose last row is no longer the same: the new one, or else the old one retracted.
    fn differences(&self, earlier: Earlier, added: Option<Rows>) -> Result<Option<Rows>> {
        let parts = [(earlier.holding, UNCHANGED), (earlier.withdrawn, RETRACTED), (added, ADDED)];
        let signed = parts.into_iter().filter_map(|(rows, sign)| {
            let mut rows = rows?;
            rows.tags.signs = Some(vec![sign; rows.len()].into());
            Some(rows)
        });
        let Some(rows) = Rows::concat(signed)? else { return Ok(None) };
        let rows = sorted(&self.with_touched_keys(&rows)?)?;
        let groups = self.by_key(&rows)?;
        let mut before = vec![None; groups.firsts.len()];
        let mut after = vec![None; groups.firsts.len()];
        for (row, &group) in groups.ids.iter().enumerate() {
            if rows.tags.sign(row) != ADDED {
                before[group] = Some(row);
            }
            if rows.tags.sign(row) != RETRACTED {
                after[group] = Some(row);
            }
        }
        let encoder = RowEncoder::new(rows.batch.columns())?;
        let bytes = |row: Option<usize>| {
            let mut bytes = Vec::new();
            encoder.append(row?, &mut bytes);
            Some(bytes)
        };
        let changed = before.into_iter().zip(after).filter(|(before, after)| bytes(*before) != bytes(*after));
        let changes = changed.filter_map(|(before, after)| {
            after.map(|row| (row, ADDED)).or(before.map(|row| (row, RETRACTED)))
        });
        let mut changes = Vec::from_iter(changes);
        changes.sort_unstable();
        let mut rows =
            rows.take(&UInt32Array::from_iter_values(changes.iter().map(|(row, _)| *row as u32)))?;
        rows.tags.signs = Some(changes.iter().map(|(_, sign)| *sign).collect());
        Ok(Some(rows))
    }

    fn with_touched_keys(&self, rows: &Rows) -> Result<Rows> {
        let groups = self.by_key(rows)?;
        let mut is_touched = vec![false; groups.firsts.len()];
        for (row, &group) in groups.ids.iter().enumerate() {
            is_touched[group] |= rows.tags.sign(row) != UNCHANGED;
        }
        rows.filter_by(|row| is_touched[groups.ids[row]])
    }

    fn key_hashes(&self, rows: &Rows) -> Result<Vec<Key>> {
        let key = self.primary_key.iter().map(|&column| rows.batch.column(column));
        Ok(KeyHasher { seed: 0 }.keys(key, rows.len())?)
    }

    fn by_key(&self, rows: &Rows) -> Result<Groups> {
        let key: Vec<ArrayRef> =
            self.primary_key.iter().map(|&column| rows.batch.column(column).clone()).collect();
        Groups::of(&key, rows.len())
    }
}

impl Operator for Revise {
    fn apply(&self, mut deltas: Vec<Delta>, context: &mut Context) -> Result<(), Error> {
        let step = context.step;
        let delta = without_final(Delta::merged(&mut deltas, 0)?, step)?;
        let revised = revised_times(std::slice::from_ref(&delta), step);
        let mut earlier = self.retained.update(context.state, &delta, &revised, step)?;
        let of_times = |are_closed: bool| {
            let rows = delta.rows.as_ref();
            rows.map(|rows| rows.filter_by(|row| (rows.tags.times[row] <= step.closed_ns) == are_closed))
                .transpose()
        };
        let added = of_times(true)?;
        if !self.key_names_window && !revised.is_empty() {
            let mut touched = HashSet::default();
            for rows in earlier.withdrawn.iter().chain(&added) {
                touched.extend(self.key_hashes(rows)?);
            }
            let others = self.retained.read_others(context.state, &revised, |rows| {
                let keys = self.key_hashes(rows)?;
                // Those of this step that revise nothing are written after the revisions.
                Ok(rows.filter_by(|row| {
                    rows.tags.times[row] <= step.closed_ns && touched.contains(&keys[row])
                })?)
            })?;
            earlier.holding = Rows::concat(earlier.holding.into_iter().chain(others))?;
        }
        context.emit_rows(self.differences(earlier, added)?)?;
        context.emit_rows(of_times(false)?)
    }

    fn advance(&self, context: &mut Context) -> Result<(), Error> {
        self.retained.forget(context.state, context.step);
        Ok(())
    }
}
