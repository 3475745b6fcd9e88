//! Computes many consecutive windows from one pass over the state they cover.

use std::ops::Range;

use datafusion::arrow::array::{Int64Array, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::Result;

use super::WindowOperator;
use super::chunk::{key_hashes, panes_of};
use super::store::{Store, joined};
use crate::dead_letter::LostResult;
use crate::groups::{Arrangement, Groups};
use crate::reduce::Finishing;
use crate::rows::Rows;

const MAX_WINDOWS: i64 = 1 << 16;
/// New state rows taken on at once, unless the windows already cover more than that.
const NEW_ROWS: usize = 1 << 17;
/// Roughly the rows given out at once. A single window is never split.
const OUTPUT_ROWS: i64 = 1 << 17;

pub(crate) struct Closing {
    pub windows: Range<i64>,
    state: RecordBatch,
    /// The rows of `state` by key, then by pane.
    by_key: Arrangement,
    /// The pane of each entry of `by_key.order`.
    panes: Vec<i64>,
    runs: Vec<Run>,
    /// The work in the first n of `windows`, for each n.
    work_before: Vec<i64>,
}

/// Consecutive windows in which some keys are due.
struct Run {
    windows: Range<i64>,
    keys: Range<u32>,
}

impl Closing {
    /// The next windows with something to give among `due`, if there are any.
    pub fn prepare(operator: &WindowOperator, store: &Store, due: Range<i64>) -> Result<Option<Self>> {
        let Some(windows) = next_windows(operator, store, due) else { return Ok(None) };
        let Some(state) = covered_state(operator, store, &windows)? else { return Ok(None) };
        let state_panes = panes_of(&state);
        let mut groups = Groups::of(&state.columns()[1..operator.grouper.first_state()], state.num_rows())?;
        let anchors = operator.wider_anchor().map(|keys| key_hashes(&state, keys)).transpose()?;
        if let Some(anchors) = &anchors {
            groups.sort_by_row(|row| anchors[row]);
        }
        let mut by_key = groups.arrange();
        for range in &by_key.ranges {
            by_key.order[range.start as usize..range.end as usize]
                .sort_by_key(|&row| state_panes[row as usize]);
        }
        let panes = by_key.order.iter().map(|&row| state_panes[row as usize]).collect();
        let mut closing = Self { windows, state, by_key, panes, runs: Vec::new(), work_before: Vec::new() };
        let mut first_key = 0;
        let same_anchor = |left: &u32, right: &u32| {
            anchors.as_ref().is_some_and(|of| of[*left as usize] == of[*right as usize])
        };
        let mut scratch = Vec::new();
        for keys in groups.firsts.chunk_by(same_anchor) {
            closing.add_runs(first_key..first_key + keys.len() as u32, operator.due_for(), &mut scratch);
            first_key += keys.len() as u32;
        }
        closing.tally_work();
        Ok(Some(closing))
    }

    /// A row in pane `p` makes its anchor's keys due in the `due_for` windows after `p`.
    fn add_runs(&mut self, keys: Range<u32>, due_for: i64, scratch: &mut Vec<i64>) {
        let mut panes = &self.panes[self.rows_of(&keys)];
        if keys.len() > 1 {
            scratch.clear();
            scratch.extend(panes.iter().filter(|&&pane| pane + due_for >= self.windows.start));
            scratch.sort_unstable();
            panes = scratch;
        }
        for stretch in panes.chunk_by(|earlier, later| later - earlier <= due_for) {
            let (first, last) = (stretch[0] + 1, stretch[stretch.len() - 1] + due_for);
            let windows = first.max(self.windows.start)..(last + 1).min(self.windows.end);
            if !windows.is_empty() {
                self.runs.push(Run { windows, keys: keys.clone() });
            }
        }
    }

    fn rows_of(&self, keys: &Range<u32>) -> Range<usize> {
        let ranges = &self.by_key.ranges;
        ranges[keys.start as usize].start as usize..ranges[keys.end as usize - 1].end as usize
    }

    fn tally_work(&mut self) {
        let mut changes = vec![0_i64; (self.windows.end - self.windows.start) as usize + 2];
        for run in &self.runs {
            let [first, end] =
                [run.windows.start, run.windows.end].map(|window| (window - self.windows.start) as usize);
            // A run reads its rows once, which is far cheaper than giving a row out.
            let (keys, reading) = (run.keys.len() as i64, self.rows_of(&run.keys).len() as i64 / 16);
            changes[first] += keys + reading;
            changes[first + 1] -= reading;
            changes[end] -= keys;
        }
        let (mut per_window, mut total) = (0, 0);
        self.work_before = Vec::from_iter(changes.iter().map(|change| {
            per_window += change;
            total += per_window;
            total - per_window
        }));
    }

    /// The last window that fits in one output, counting from `next`.
    pub fn reach(&self, next: i64) -> i64 {
        let done = (next - self.windows.start).max(0);
        let allowed = self.work_before[done as usize] + OUTPUT_ROWS;
        let fitting = self.work_before.partition_point(|&work| work <= allowed) as i64 - 1;
        (self.windows.start + fitting.max(done + 1)).min(self.windows.end) - 1
    }

    pub fn emit(
        &self,
        operator: &WindowOperator,
        windows: &Range<i64>,
        lost: &mut Vec<LostResult>,
    ) -> Result<Rows> {
        let (width, slide_ns) = (operator.window.hop.panes(), operator.window.hop.slide_ns);
        let (mut members, mut ranges, mut ends, mut key_rows) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for run in &self.runs {
            let due = run.windows.start.max(windows.start)..run.windows.end.min(windows.end);
            if due.is_empty() {
                continue;
            }
            for key in run.keys.clone() {
                let rows = self.rows_of(&(key..key + 1));
                let skipped = self.panes[rows.clone()].partition_point(|&pane| pane < due.start - width);
                let (order, panes) =
                    (&self.by_key.order[rows.clone()][skipped..], &self.panes[rows][skipped..]);
                let (base, mut first, mut end) = (members.len(), 0, 0);
                for window in due.clone() {
                    while end < panes.len() && panes[end] < window {
                        end += 1;
                    }
                    while first < end && panes[first] < window - width {
                        first += 1;
                    }
                    if first < end {
                        ranges.push((base + first) as u32..(base + end) as u32);
                        ends.push(window * slide_ns);
                        key_rows.push(order[0]);
                    }
                }
                members.extend_from_slice(&order[..end]);
            }
        }
        let (keys, states) = self.state.columns()[1..].split_at(operator.grouper.first_state() - 1);
        let states = &take_arrays(states, &UInt32Array::from(members), None)?;
        let (ends, key_rows) = (Int64Array::from(ends), UInt32Array::from(key_rows));
        operator.grouper.finish(&Finishing { ends, keys, key_rows, states, ranges: &ranges }, lost)
    }
}

/// Skips windows in which nothing is due, then takes as many as the budget allows.
fn next_windows(operator: &WindowOperator, store: &Store, due: Range<i64>) -> Option<Range<i64>> {
    let first = due.start.max(store.first_pane_from(due.start - operator.due_for())? + 1);
    if first >= due.end {
        return None;
    }
    let budget = NEW_ROWS.max(store.rows_in(&(first - operator.due_for()..first)));
    let (mut fitting, mut too_many) = (first, (due.end - 1).min(first + MAX_WINDOWS) + 1);
    while too_many - fitting > 1 {
        let last = fitting.midpoint(too_many);
        *(if store.rows_in(&(first..last)) <= budget { &mut fitting } else { &mut too_many }) = last;
    }
    Some(first..fitting + 1)
}

/// The state rows that `windows` need. Where few keys are due, only theirs are fetched.
fn covered_state(
    operator: &WindowOperator,
    store: &Store,
    windows: &Range<i64>,
) -> Result<Option<RecordBatch>> {
    let covered = windows.start - operator.window.hop.panes()..windows.end - 1;
    let newest = windows.start - operator.due_for()..windows.end - 1;
    let chunks = || store.chunks().iter().filter(|chunk| !chunk.rows_in(&covered).is_empty());
    let Some(recent) =
        operator.window.recent.as_ref().filter(|_| 4 * store.rows_in(&newest) < store.rows_in(&covered))
    else {
        return joined(&chunks().map(|chunk| chunk.slice(&covered)).collect::<Vec<_>>());
    };
    let mut anchors = Vec::new();
    for chunk in chunks().filter(|chunk| !chunk.rows_in(&newest).is_empty()) {
        anchors.extend(key_hashes(&chunk.slice(&newest), &recent.keys)?);
    }
    anchors.sort_unstable();
    anchors.dedup();
    joined(&chunks().map(|chunk| chunk.select(&covered, &recent.keys, &anchors)).collect::<Result<Vec<_>>>()?)
}
