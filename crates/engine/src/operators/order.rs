//! Sorts the results of a step by their time and then by every column, so that each run gives one order.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array};
use datafusion::arrow::compute::{SortColumn, lexsort_to_indices};
use datafusion::common::Result;

use super::operator::{Context, Delta, Operator};
use crate::error::Error;
use crate::rows::Rows;

pub(super) struct Order;

impl Operator for Order {
    fn apply(&self, mut deltas: Vec<Delta>, context: &mut Context) -> Result<(), Error> {
        let mut delta = Delta::merged(&mut deltas, 0)?;
        delta.rows = delta.rows.as_ref().map(sorted).transpose()?;
        (context.emit)(delta)
    }
}

pub(super) fn sorted(rows: &Rows) -> Result<Rows> {
    let times = Arc::new(Int64Array::new(rows.tags.times.clone(), None)) as ArrayRef;
    let columns = [times].into_iter().chain(rows.batch.columns().iter().cloned());
    let columns: Vec<SortColumn> = columns.map(|values| SortColumn { values, options: None }).collect();
    rows.take(&lexsort_to_indices(&columns, None)?)
}
