//! A ranking, or any other `OVER` function, computed within each window.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, UInt32Array};
use datafusion::arrow::compute::{SortColumn, lexsort_to_indices, partition};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_planner::create_window_expr_with_name;
use weir_plan::plain_message;
use weir_state::KeyHasher;

use super::operator::{Context, Delta, Label, Operator};
use crate::error::Error;
use crate::rows::Rows;

pub(super) struct Over {
    function: Arc<dyn WindowExpr>,
    output: SchemaRef,
    label: Label,
    /// For a ranking. All rows of a partition are one result, so that ranks never contradict each other.
    origins: Option<KeyHasher>,
}

impl Over {
    pub fn new(
        function: &Expr,
        input: &SchemaRef,
        output: &SchemaRef,
        label: Label,
        origins: Option<KeyHasher>,
    ) -> Result<Self> {
        let input = DFSchema::try_from(Arc::clone(input))?;
        let function = create_window_expr_with_name(
            function,
            "over",
            &input,
            &ExecutionProps::new(),
            &Default::default(),
        )?;
        Ok(Self { function, output: Arc::clone(output), label, origins })
    }

    fn results(&self, rows: &Rows, context: &mut Context) -> Result<Option<Rows>> {
        let order: UInt32Array = lexsort_to_indices(&self.sort_columns(rows)?, None)?;
        let mut rows = rows.take(&order)?;
        let keys = self.partition_keys(&rows)?;
        if let Some(hasher) = self.origins.filter(|_| context.step.is_revisable()) {
            rows.tags.origins = Some(hasher.keys(&keys, rows.len())?.into());
        }
        let mut parts = Vec::new();
        for range in partition(&keys)?.ranges() {
            let part = rows.slice(range);
            match self.function.evaluate(&part.batch) {
                Ok(values) => parts.push(Rows::new(
                    &self.output,
                    [part.batch.columns(), &[values]].concat(),
                    part.tags,
                )?),
                Err(error) => {
                    let reason = plain_message(&error);
                    context
                        .lost
                        .extend((0..part.len()).map(|row| self.label.lost(&part, row, reason.clone())));
                }
            }
        }
        Rows::concat(parts)
    }

    fn partition_keys(&self, rows: &Rows) -> Result<Vec<ArrayRef>> {
        let windows = Arc::new(Int64Array::new(rows.tags.times.clone(), None)) as ArrayRef;
        let keys =
            self.function.partition_by().iter().map(|key| key.evaluate(&rows.batch)?.into_array(rows.len()));
        [Ok(windows)].into_iter().chain(keys).collect()
    }

    /// The whole row breaks ties, so that ranks do not depend on the order of arrival.
    fn sort_columns(&self, rows: &Rows) -> Result<Vec<SortColumn>> {
        let ascending = |values| SortColumn { values, options: None };
        let mut columns: Vec<SortColumn> = self.partition_keys(rows)?.into_iter().map(ascending).collect();
        columns.extend(self.function.order_by_columns(&rows.batch)?);
        let read = rows.batch.columns().iter().filter(|column| !column.data_type().is_null());
        columns.extend(read.cloned().map(ascending));
        Ok(columns)
    }
}

impl Operator for Over {
    /// Fails if the partitioning or order of any row cannot be computed.
    fn prepare(&self, _input: usize, rows: &Rows) -> Result<Rows> {
        self.sort_columns(rows).map(|_| rows.clone())
    }

    fn apply(&self, mut deltas: Vec<Delta>, context: &mut Context) -> Result<(), Error> {
        let mut delta = Delta::merged(&mut deltas, 0)?;
        if let Some(rows) = delta.rows {
            delta.rows = self.results(&rows, context)?;
        }
        (context.emit)(delta)
    }
}
