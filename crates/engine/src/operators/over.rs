//! An `OVER` function, computed within each closed window.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, UInt32Array};
use datafusion::arrow::compute::{SortColumn, lexsort_to_indices, partition};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::physical_expr::window::WindowExpr;
use datafusion::physical_planner::create_window_expr_with_name;
use weir_plan::plain_message;

use crate::rows::Rows;

pub(crate) struct Over {
    function: Arc<dyn WindowExpr>,
}

impl Over {
    pub fn new(function: &Expr, input: &SchemaRef) -> Result<Self> {
        let input = DFSchema::try_from(Arc::clone(input))?;
        let function = create_window_expr_with_name(
            function,
            "over",
            &input,
            &ExecutionProps::new(),
            &Default::default(),
        )?;
        Ok(Self { function })
    }

    /// Fails if the partitioning or order of any row cannot be computed.
    pub fn check(&self, rows: &Rows) -> Result<()> {
        self.sort_columns(rows).map(drop)
    }

    /// Calls `lose` with each partition for which the function fails.
    pub fn apply(
        &self,
        rows: &Rows,
        output: &SchemaRef,
        mut lose: impl FnMut(&Rows, String),
    ) -> Result<Rows> {
        let order: UInt32Array = lexsort_to_indices(&self.sort_columns(rows)?, None)?;
        let rows = rows.take(&order)?;
        let mut parts = Vec::new();
        for range in partition(&self.partition_keys(&rows)?)?.ranges() {
            let part = rows.slice(range);
            match self.function.evaluate(&part.batch) {
                Ok(values) => {
                    parts.push(Rows::new(output, [part.batch.columns(), &[values]].concat(), part.tags)?)
                }
                Err(error) => lose(&part, plain_message(&error)),
            }
        }
        Rows::concat(output, parts)
    }

    fn partition_keys(&self, rows: &Rows) -> Result<Vec<ArrayRef>> {
        let keys =
            self.function.partition_by().iter().map(|key| key.evaluate(&rows.batch)?.into_array(rows.len()));
        [Ok(Arc::new(rows.tags.clone()) as ArrayRef)].into_iter().chain(keys).collect()
    }

    /// The whole row breaks ties, so that ranks do not depend on the order of arrival.
    fn sort_columns(&self, rows: &Rows) -> Result<Vec<SortColumn>> {
        let ascending = |values| SortColumn { values, options: None };
        let mut columns: Vec<SortColumn> = self.partition_keys(rows)?.into_iter().map(ascending).collect();
        columns.extend(self.function.order_by_columns(&rows.batch)?);
        columns.extend(
            rows.batch
                .columns()
                .iter()
                .filter(|column| !column.data_type().is_null())
                .cloned()
                .map(ascending),
        );
        Ok(columns)
    }
}
