//! Hopping windows of many panes. Their state is found by key.
//!
//! A row waits until its pane ends, wakes its anchor, and joins that anchor's history. An anchor
//! with a short history is computed from all of it. A busy one keeps [running](super::frames).

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use weir_state::{Entries, State, Update};

use super::chain::Chain;
use super::frames::Frames;
use super::panes::{Arrival, HISTORY, OVERDUE, PANES, Panes, TIMERS};
use super::round::{Round, first_kept};
use crate::error::Error;
use crate::operators::operator::{Context, Delta, Operator, Step};
use crate::rows::Rows;

/// A long step is worked off in parts of about this many rows, by key group.
const PART_ROWS: usize = 100_000;

pub(in crate::operators) struct Hop {
    pub panes: Panes,
    pub chain: Chain,
}

impl Operator for Hop {
    fn prepare(&self, _input: usize, rows: &Rows) -> datafusion::common::Result<Rows> {
        self.panes.prepare(rows)
    }

    fn apply(&self, deltas: Vec<Delta>, context: &mut Context) -> Result<(), Error> {
        for Arrival { states, not_before, is_restored } in self.panes.arrivals(deltas)? {
            let Some(window) = not_before else {
                self.panes.keep(context.state, &states)?;
                continue;
            };
            if is_restored {
                let still_due = states
                    .times
                    .iter()
                    .zip(&states.keys)
                    .filter(|(pane, _)| *pane + self.panes.due_for() >= window);
                let timers = Entries::timers(still_due.map(|(_, &anchor)| (window, anchor)).collect());
                context.state.timeline(TIMERS).push(&timers)?;
                context.state.table(HISTORY, Update::Append).write(&states)?;
                continue;
            }
            let times = vec![window; states.len()].into();
            let values =
                [vec![Arc::new(Int64Array::new(states.times, None)) as ArrayRef], states.values].concat();
            context.state.timeline(OVERDUE).push(&Entries { times, keys: states.keys, values })?;
        }
        Ok(())
    }

    fn reach(&self, state: &mut State, step: Step) -> Option<i64> {
        let first_pane = state.timeline(PANES).first_time_from(0);
        let first_others = [OVERDUE, TIMERS].map(|name| state.timeline(name).first_time_from(0));
        let first =
            first_pane.map(|pane| pane + 1).into_iter().chain(first_others.into_iter().flatten()).min()?;
        self.panes.reach(first, step, |window| due_by(state, window).rows)
    }

    fn advance(&self, context: &mut Context) -> Result<(), Error> {
        let last = self.panes.window_at(context.step.clock_ns);
        let mut frames = context.state.take_cache::<Frames>();
        let due = due_by(context.state, last);
        let mut timers = Vec::new();
        if due.rows > 0 {
            let share = context.state.share().clone();
            let part_rows = PART_ROWS.min(2 * context.step.most_rows);
            let parts = due.bytes.div_ceil(share.working_bytes()).max(due.rows / part_rows);
            for groups in share.groups.split(parts) {
                timers.extend(Round::new(&self.panes, &self.chain, context, &mut frames).run(groups, last)?);
            }
        }
        let state = &mut *context.state;
        state.timeline(PANES).discard_before(last);
        state.timeline(OVERDUE).discard_before(last + 1);
        state.timeline(TIMERS).discard_before(last + 1);
        state.timeline(TIMERS).push(&Entries::timers(timers))?;
        let first_kept = first_kept(&self.panes, context.step, &frames);
        let history = state.table(HISTORY, Update::Append);
        if first_kept > history.discarded_before() {
            history.discard_before(first_kept);
            frames.drop_before(first_kept + self.panes.width());
        }
        state.put_cache(frames);
        Ok(())
    }
}

/// The rows and timers that are due by a window.
fn due_by(state: &mut State, window: i64) -> weir_state::Size {
    let dues = [(PANES, window), (OVERDUE, window + 1), (TIMERS, window + 1)];
    dues.into_iter().map(|(name, end)| state.timeline(name).size_in(&(0..end))).sum()
}
