//! Computes each row's columns from its input's.

use std::sync::Arc;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::PhysicalExpr;
use weir_plan::expr;

use super::operator::Operator;
use crate::rows::Rows;

pub(super) struct Project {
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    output: SchemaRef,
}

impl Project {
    pub fn new(exprs: &[Expr], input: &SchemaRef, output: &SchemaRef) -> Result<Self> {
        let exprs = exprs.iter().map(|expr| expr::compile(expr, input)).collect::<Result<_>>()?;
        Ok(Self { exprs, output: Arc::clone(output) })
    }
}

impl Operator for Project {
    fn prepare(&self, _input: usize, rows: &Rows) -> Result<Rows> {
        let columns = self.exprs.iter().map(|expr| expr.evaluate(&rows.batch)?.into_array(rows.len()));
        Rows::new(&self.output, columns.collect::<Result<Vec<_>>>()?, rows.tags.clone())
    }
}
