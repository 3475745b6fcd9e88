//! Plans pieces of a pipeline's SQL, for a translator that must know what they mean.

use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast;

use crate::catalog::{Catalog, Functions, Rules};
use crate::error::PlanError;
use crate::planner::Planner;
use crate::settings::Settings;

/// Knows all of the pipeline's tables and views.
pub struct Typer(Catalog);

impl Typer {
    pub fn new(sql: &str, settings: &Settings, functions: &Functions) -> Result<Self, PlanError> {
        Ok(Self(Planner::over(sql, settings, functions, Rules::Weir)?.catalog))
    }

    pub fn given_by(&self, query: ast::Query) -> Result<DFSchema> {
        Ok(self.0.plan_query(Box::new(query))?.schema().as_ref().clone())
    }

    /// The columns that the `FROM` of a plain `SELECT` offers.
    pub fn read_by(&self, query: ast::Query) -> Result<DFSchema> {
        let plan = self.0.plan_query(Box::new(query))?;
        Ok(plan.inputs().first().map_or_else(DFSchema::empty, |input| input.schema().as_ref().clone()))
    }

    /// With every conversion spelled out.
    pub fn expr(&self, sql: ast::Expr, columns: &DFSchema) -> Result<Expr> {
        self.0.plan_expr(sql, columns)
    }
}
