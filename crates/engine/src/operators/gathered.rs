//! Runs an operator that needs all rows of a window, such as a join or a top-N, on one thread.
//!
//! A late row brings only the rows of its own scope again. So the others are kept, and the whole
//! window is computed anew.

use weir_state::Key;

use super::operator::{Context, Delta, Label, Operator, Withdrawal, prepare_results};
use super::retained::{Retained, revised_times, without_final};
use crate::error::Error;
use crate::rows::Rows;

pub(super) struct Gathered {
    inner: Box<dyn Operator>,
    /// One of each for each input.
    labels: Vec<Label>,
    retained: Vec<Retained>,
    /// Of all its results.
    scope: Key,
}

impl Gathered {
    pub fn new(inner: Box<dyn Operator>, labels: Vec<Label>, scope: Key) -> Self {
        Self { inner, retained: (0..labels.len()).map(Retained::new).collect(), labels, scope }
    }
}

impl Operator for Gathered {
    fn apply(&self, mut deltas: Vec<Delta>, context: &mut Context) -> Result<(), Error> {
        let step = context.step;
        let merged =
            (0..self.labels.len()).map(|input| without_final(Delta::merged(&mut deltas, input)?, step));
        let merged: Vec<Delta> = merged.collect::<Result<_, _>>()?;
        let revised = revised_times(&merged, step);
        let mut prepared = Vec::new();
        for (input, delta) in merged.into_iter().enumerate() {
            let earlier = self.retained[input].update(context.state, &delta, &revised, step)?;
            if let Some(rows) = Rows::concat(earlier.holding.into_iter().chain(delta.rows))? {
                let rows =
                    prepare_results(self.inner.as_ref(), input, &rows, &self.labels[input], context.lost)?;
                prepared.push(Delta { input, rows, withdrawals: Vec::new() });
            }
        }
        context.withdraw(
            revised.iter().map(|times| Withdrawal { time_ns: times.start, scope: self.scope }).collect(),
        )?;
        let Context { state, lost, emit, .. } = context;
        let mut emit = |mut delta: Delta| {
            if let Some(rows) = &mut delta.rows {
                rows.tags.scopes = Some(vec![self.scope; rows.len()].into());
            }
            emit(delta)
        };
        self.inner.apply(prepared, &mut Context { state, step, lost, emit: &mut emit })
    }

    fn advance(&self, context: &mut Context) -> Result<(), Error> {
        self.retained.iter().for_each(|retained| retained.forget(context.state, context.step));
        Ok(())
    }
}
