//! Groups the rows of each window again.

use datafusion::common::Result;
use weir_state::Entries;

use super::operator::{Context, Delta, Operator};
use crate::aggregates::{Finishing, Grouper, one_each};
use crate::dead_letter::LostResult;
use crate::error::Error;
use crate::rows::Rows;

pub(super) struct Regroup {
    pub grouper: Grouper,
}

impl Regroup {
    /// Prepared rows as the grouper takes them.
    pub fn inputs(rows: &Rows) -> Entries {
        let keys = rows.tags.scopes.clone().unwrap_or_else(|| vec![0; rows.len()].into());
        Entries { times: rows.tags.times.clone(), keys, values: rows.batch.columns().to_vec() }
    }

    /// The results for prepared rows that hold whole groups.
    pub fn results(
        &self,
        rows: &Rows,
        is_revisable: bool,
        lost: &mut Vec<LostResult>,
    ) -> Result<Option<Rows>> {
        let states = self.grouper.start(&Self::inputs(rows))?;
        let key_rows = (0..states.len() as u32).collect();
        let groups =
            Finishing { due_ns: states.times.clone(), sessions: None, rows: &states, key_rows, is_revisable };
        self.grouper.finish(&groups, None, &one_each(states.len()), lost)
    }
}

impl Operator for Regroup {
    fn prepare(&self, _input: usize, rows: &Rows) -> Result<Rows> {
        Rows::of(self.grouper.inputs(rows)?, rows.tags.clone())
    }

    fn apply(&self, mut deltas: Vec<Delta>, context: &mut Context) -> Result<(), Error> {
        let mut delta = Delta::merged(&mut deltas, 0)?;
        if let Some(rows) = delta.rows {
            delta.rows = self.results(&rows, context.step.is_revisable(), context.lost)?;
        }
        (context.emit)(delta)
    }
}
