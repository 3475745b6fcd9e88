//! Stands before a sink without a key: it gets each result once, as it first exists.

use foldhash::HashSet;
use weir_state::Entries;

use super::operator::{Context, Delta, Operator};
use super::retained::{read_times, revised_times, without_final};
use crate::error::Error;

/// The time and origin of each result that the sink has had.
const WRITTEN: &str = "written";

pub(super) struct WriteOnce;

impl Operator for WriteOnce {
    fn apply(&self, mut deltas: Vec<Delta>, context: &mut Context) -> Result<(), Error> {
        let step = context.step;
        let delta = without_final(Delta { withdrawals: Vec::new(), ..Delta::merged(&mut deltas, 0)? }, step)?;
        let revised = revised_times(std::slice::from_ref(&delta), step);
        let Some(mut rows) = delta.rows else { return Ok(()) };
        if let Some(written) = read_times(context.state, WRITTEN, &revised)? {
            let result = |row: usize| (rows.tags.times[row], rows.tags.origin(row));
            let mut unwritten: HashSet<_> = (0..rows.len()).map(result).collect();
            for (&time_ns, &origin) in written.times.iter().zip(&written.keys) {
                unwritten.remove(&(time_ns, origin));
            }
            rows = rows.filter_by(|row| unwritten.contains(&result(row)))?;
        }
        if let Some(origins) = rows.tags.origins.clone() {
            let written = Entries { times: rows.tags.times.clone(), keys: origins, values: Vec::new() };
            context
                .state
                .timeline(WRITTEN)
                .push(&written.filter(|row| written.times[row] > step.next_final_ns)?)?;
        }
        context.emit_rows(Some(rows))
    }

    fn advance(&self, context: &mut Context) -> Result<(), Error> {
        context.state.timeline(WRITTEN).discard_before(context.step.next_final_ns.saturating_add(1));
        Ok(())
    }
}
