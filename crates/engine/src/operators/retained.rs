//! Keeps results for as long as they may be revised, in timelines that are only appended to.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, UInt64Array};
use datafusion::arrow::datatypes::UInt64Type;
use foldhash::{HashMap, HashSet};
use weir_state::{Entries, KeyGroups, State};

use super::operator::{Delta, Step, Withdrawal};
use crate::error::Error;
use crate::rows::Rows;
use crate::tags::Tags;

/// A row is an entry under its scope, with the number of its step, its origin and its columns. It
/// holds unless a withdrawal of that scope has a higher number.
pub(super) struct Retained {
    rows: String,
    withdrawals: String,
}

/// The rows of some times, apart from those of this step.
#[derive(Default)]
pub(super) struct Earlier {
    pub holding: Option<Rows>,
    pub withdrawn: Option<Rows>,
}

impl Retained {
    pub fn new(input: usize) -> Self {
        Self { rows: format!("rows {input}"), withdrawals: format!("withdrawals {input}") }
    }

    /// Takes in `delta`, and returns what it had before for `times`, which cover its withdrawals.
    pub fn update(
        &self,
        state: &mut State,
        delta: &Delta,
        times: &[Range<i64>],
        step: Step,
    ) -> Result<Earlier, Error> {
        let mut earlier = Earlier::default();
        if let Some(rows) = self.read(state, times)? {
            let asked: HashSet<Withdrawal> = delta.withdrawals.iter().copied().collect();
            let withdrawal =
                |row: usize| Withdrawal { time_ns: rows.tags.times[row], scope: rows.tags.scope(row) };
            let met = (0..rows.len()).map(withdrawal).filter(|withdrawal| asked.contains(withdrawal));
            let mut met =
                Entries::timers(met.map(|Withdrawal { time_ns, scope }| (time_ns, scope)).collect());
            met.values.push(numbers(step, met.len()));
            state.timeline(&self.withdrawals).push(&met)?;
            earlier.holding = Some(rows.filter_by(|row| !asked.contains(&withdrawal(row)))?);
            earlier.withdrawn = Some(rows.filter_by(|row| asked.contains(&withdrawal(row)))?);
        }
        if let Some(rows) = delta.rows.as_ref().filter(|_| step.is_revisable()) {
            let Rows { batch, tags } = rows.filter_by(|row| rows.tags.times[row] > step.next_final_ns)?;
            let origins =
                Arc::new(UInt64Array::from_iter_values((0..tags.len()).map(|row| tags.origin(row))));
            let values = [&[numbers(step, tags.len()), origins], batch.columns()].concat();
            let keys = (0..tags.len()).map(|row| tags.scope(row)).collect();
            state.timeline(&self.rows).push(&Entries { times: tags.times, keys, values })?;
        }
        Ok(earlier)
    }

    /// The rows that hold at all times but `except`, and that `keep` keeps. It reads a part at a time.
    pub fn read_others(
        &self,
        state: &mut State,
        except: &[Range<i64>],
        keep: impl Fn(&Rows) -> Result<Rows, Error>,
    ) -> Result<Option<Rows>, Error> {
        let working_bytes = state.share().working_bytes();
        let mut parts = Vec::new();
        let mut next_ns = 0;
        while let Some(first_ns) = state.timeline(&self.rows).first_time_from(next_ns) {
            let mut times = first_ns..i64::MAX;
            while times.end - times.start > 1
                && state.timeline(&self.rows).size_in(&times).bytes > working_bytes
            {
                times.end = times.start.midpoint(times.end);
            }
            if let Some(rows) = self.read(state, std::slice::from_ref(&times))? {
                parts.push(keep(&rows.filter_by(|row| !contains(except, rows.tags.times[row]))?)?);
            }
            next_ns = times.end;
        }
        Ok(Rows::concat(parts)?)
    }

    fn read(&self, state: &mut State, times: &[Range<i64>]) -> Result<Option<Rows>, Error> {
        let Some(rows) = read_times(state, &self.rows, times)? else { return Ok(None) };
        let mut withdrawn_at = HashMap::default();
        if let Some(withdrawals) = read_times(state, &self.withdrawals, times)? {
            for (row, &number) in
                withdrawals.values[0].as_primitive::<UInt64Type>().values().iter().enumerate()
            {
                let latest = withdrawn_at.entry((withdrawals.times[row], withdrawals.keys[row])).or_insert(0);
                *latest = number.max(*latest);
            }
        }
        let numbers = rows.values[0].as_primitive::<UInt64Type>().values();
        let holds = |row: usize| {
            withdrawn_at.get(&(rows.times[row], rows.keys[row])).is_none_or(|at| numbers[row] >= *at)
        };
        let Entries { times, keys, mut values } = rows.filter(holds)?;
        let columns = values.split_off(2);
        let origins = Some(values[1].as_primitive::<UInt64Type>().values().clone());
        Ok(Some(Rows::of(columns, Tags { origins, scopes: Some(keys), ..Tags::at(times) })?))
    }

    pub fn forget(&self, state: &mut State, step: Step) {
        for name in [&self.rows, &self.withdrawals] {
            state.timeline(name).discard_before(step.next_final_ns.saturating_add(1));
        }
    }
}

fn contains(sorted: &[Range<i64>], time: i64) -> bool {
    sorted.get(sorted.partition_point(|times| times.end <= time)).is_some_and(|times| times.contains(&time))
}

fn numbers(step: Step, count: usize) -> ArrayRef {
    Arc::new(UInt64Array::from(vec![step.number; count]))
}

/// The entries of a timeline at `times`, which are in order.
pub(super) fn read_times(
    state: &mut State,
    name: &str,
    times: &[Range<i64>],
) -> Result<Option<Entries>, Error> {
    /// Past this many, reading each would cost more than skipping what lies between.
    const FEW_RANGES: usize = 8;
    let timeline = state.timeline(name);
    if let [first, .., last] = times
        && times.len() > FEW_RANGES
    {
        let Some(all) = timeline.read(&(first.start..last.end), KeyGroups::ALL)? else { return Ok(None) };
        return Ok(Some(all.filter(|row| contains(times, all.times[row]))?));
    }
    let parts: Vec<_> =
        times.iter().map(|times| timeline.read(times, KeyGroups::ALL)).collect::<Result<_, _>>()?;
    Ok(Entries::concat(parts.into_iter().flatten())?)
}

/// Leaves out what would change a final result. A sink with a longer grace may have asked for it.
pub(super) fn without_final(mut delta: Delta, step: Step) -> Result<Delta, Error> {
    delta.withdrawals.retain(|withdrawal| withdrawal.time_ns > step.final_ns);
    if let Some(rows) = &delta.rows {
        delta.rows = Some(rows.filter_by(|row| rows.tags.times[row] > step.final_ns)?);
    }
    Ok(delta)
}

/// The times, in order, at which `deltas` change what has been given before.
pub(super) fn revised_times(deltas: &[Delta], step: Step) -> Vec<Range<i64>> {
    let withdrawn = deltas.iter().flat_map(|delta| &delta.withdrawals).map(|withdrawal| withdrawal.time_ns);
    let given = deltas.iter().flat_map(|delta| &delta.rows).flat_map(|rows| rows.tags.times.iter().copied());
    let times: HashSet<i64> = withdrawn.chain(given).filter(|&time_ns| time_ns <= step.closed_ns).collect();
    let mut times = Vec::from_iter(times.into_iter().map(|time_ns| time_ns..time_ns + 1));
    times.sort_unstable_by_key(|times| times.start);
    times
}
