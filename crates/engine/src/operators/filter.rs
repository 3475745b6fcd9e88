//! Keeps the rows for which a condition is true.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::cast::as_boolean_array;
use datafusion::physical_expr::PhysicalExpr;

use super::operator::Operator;
use crate::rows::Rows;

pub(super) struct Filter {
    pub predicate: Arc<dyn PhysicalExpr>,
    pub output: SchemaRef,
}

impl Operator for Filter {
    fn prepare(&self, _input: usize, rows: &Rows) -> Result<Rows> {
        let keep = self.predicate.evaluate(&rows.batch)?.into_array(rows.len())?;
        rows.conform(&self.output)?.filter(as_boolean_array(&keep)?)
    }
}
