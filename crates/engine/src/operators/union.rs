//! Passes on the rows of all its inputs.

use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;

use super::operator::{Context, Delta, Operator};
use crate::error::Error;
use crate::rows::Rows;

pub(super) struct Union {
    pub output: SchemaRef,
    /// By input: what is added to its origins and scopes. Two rules over one window give different
    /// results, even for the same keys.
    pub offsets: Vec<u64>,
}

impl Operator for Union {
    fn prepare(&self, _input: usize, rows: &Rows) -> Result<Rows> {
        rows.conform(&self.output)
    }

    fn apply(&self, deltas: Vec<Delta>, context: &mut Context) -> Result<(), Error> {
        for mut delta in deltas {
            let offset = self.offsets[delta.input];
            let shifted = |ids: &ScalarBuffer<u64>| ids.iter().map(|id| id.wrapping_add(offset)).collect();
            if let Some(Rows { tags, .. }) = delta.rows.as_mut().filter(|_| offset > 0) {
                tags.origins = tags.origins.as_ref().map(shifted);
                tags.scopes = tags.scopes.as_ref().map(shifted);
            }
            for withdrawal in &mut delta.withdrawals {
                withdrawal.scope = withdrawal.scope.wrapping_add(offset);
            }
            (context.emit)(delta)?;
        }
        Ok(())
    }
}
