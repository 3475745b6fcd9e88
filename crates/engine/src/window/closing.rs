//! Computes many consecutive windows from one pass over the state they cover.

use std::ops::Range;

use datafusion::arrow::array::{Int64Array, UInt32Array};
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::Result;

use super::WindowOperator;
use super::chunk::{key_hashes, panes_of};
use super::store::Store;
use crate::dead_letter::LostResult;
use crate::groups::{Arrangement, Groups};
use crate::reduce::{Finishing, take_states};
use crate::rows::Rows;

const MAX_WINDOWS: i64 = 1 << 16;
/// New state rows taken on at once, unless the windows already cover more than that.
pub(super) const NEW_ROWS: usize = 1 << 17;
/// Roughly the rows given out at once, unless the state is larger. A single window is never split.
const OUTPUT_ROWS: i64 = 1 << 16;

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
        let [covered, newest] = [operator.window.hop.panes(), operator.due_for()]
            .map(|back| windows.start - back..windows.end - 1);
        let anchor_keys = operator.window.recent.as_ref().map(|recent| &recent.keys[..]);
        let Some(state) = store.fetch(&covered, &newest, anchor_keys)? else { return Ok(None) };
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
            changes[first] += run.keys.len() as i64;
            changes[end] -= run.keys.len() as i64;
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
        let allowed = self.work_before[done as usize] + OUTPUT_ROWS.max(self.panes.len() as i64);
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
        let mut due = Vec::new();
        for runs in self.runs.chunk_by(|one, next| one.keys == next.keys) {
            let first = runs.partition_point(|run| run.windows.end <= windows.start);
            let overlapping = runs[first..].iter().take_while(|run| run.windows.start < windows.end);
            due.clear();
            due.extend(
                overlapping
                    .flat_map(|run| run.windows.start.max(windows.start)..run.windows.end.min(windows.end)),
            );
            for key in runs[0].keys.clone().filter(|_| !due.is_empty()) {
                let rows = self.rows_of(&(key..key + 1));
                let skipped = self.panes[rows.clone()].partition_point(|&pane| pane < due[0] - width);
                let (from, panes) = (rows.start + skipped, &self.panes[rows][skipped..]);
                let (base, mut first, mut end) = (members.len(), 0, 0);
                for &window in &due {
                    while end < panes.len() && panes[end] < window {
                        end += 1;
                    }
                    while first < end && panes[first] < window - width {
                        first += 1;
                    }
                    if first < end {
                        ranges.push((base + first) as u32..(base + end) as u32);
                        ends.push(window * slide_ns);
                        key_rows.push(self.by_key.order[from]);
                    }
                }
                members.extend_from_slice(&self.by_key.order[from..from + end]);
            }
        }
        let (keys, states) = self.state.columns()[1..].split_at(operator.grouper.first_state() - 1);
        let states = &take_states(states, &UInt32Array::from(members))?;
        let (ends, key_rows) = (Int64Array::from(ends), UInt32Array::from(key_rows));
        operator
            .grouper
            .finish(&Finishing { ends, sessions: None, keys, key_rows, states, ranges: &ranges }, lost)
    }
}

/// Skips windows in which nothing is due, then takes as many as the budget allows.
fn next_windows(operator: &WindowOperator, store: &Store, due: Range<i64>) -> Option<Range<i64>> {
    let first = due.start.max(store.first_pane_from(due.start - operator.due_for())? + 1);
    if first >= due.end {
        return None;
    }
    let budget = NEW_ROWS.max(store.rows_in(&(first - operator.due_for()..first)));
    let fits = |last| store.rows_in(&(first..last)) <= budget;
    Some(first..last_fitting(first, (due.end - 1).min(first + MAX_WINDOWS), fits) + 1)
}

/// The last window up to `limit` that `fits`, and at least `first`.
pub(super) fn last_fitting(first: i64, limit: i64, fits: impl Fn(i64) -> bool) -> i64 {
    let (mut fitting, mut too_many) = (first, limit + 1);
    while too_many - fitting > 1 {
        let last = fitting.midpoint(too_many);
        *(if fits(last) { &mut fitting } else { &mut too_many }) = last;
    }
    fitting
}
