//! Flattens a check's query, with its subqueries and views, into expressions over one row.

use std::collections::BTreeMap;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, internal_err, plan_err};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, Join, JoinType, LogicalPlan, Operator};

use super::model::{CheckLookup, CheckPlan};
use crate::catalog::Functions;
use crate::error::located;
use crate::expr;
use crate::meaning::without_conversion;
use crate::table::{ColumnKind, Table};

/// Views that each use the one before twice would otherwise double it each time.
const MAX_EXPR_PARTS: usize = 20_000;

pub(super) struct Flattener<'a> {
    pub check: CheckPlan,
    pub functions: &'a Functions,
    pub lookup_tables: &'a [Table],
    pub views: &'a BTreeMap<String, LogicalPlan>,
}

impl Flattener<'_> {
    /// Each column of `plan`.
    pub fn columns(&mut self, plan: &LogicalPlan) -> Result<Vec<Expr>> {
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan.table_name.table()),
            LogicalPlan::SubqueryAlias(alias) => self.columns(&alias.input),
            LogicalPlan::Projection(projection) => {
                let given = self.columns(&projection.input)?;
                projection
                    .expr
                    .iter()
                    .map(|column| self.over_row(column, &projection.input, &given))
                    .collect()
            }
            LogicalPlan::Window(window) => {
                let given = self.columns(&window.input)?;
                let mut columns = given.clone();
                for function in &window.window_expr {
                    let Expr::WindowFunction(call) = self.over_row(function, &window.input, &given)? else {
                        return internal_err!("{function} is not a window function");
                    };
                    let column = self.check.window(&call, self.functions);
                    columns.push(column.map_err(|error| located(error, std::slice::from_ref(function)))?);
                }
                Ok(columns)
            }
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Filter(_) => {
                plan_err!(
                    "a check answers every request, so it has no WHERE; use a WHEN, or FILTER (WHERE …)"
                )
            }
            _ => plan_err!(
                "a check gives one row for its request; it can use subqueries in FROM, OVER, and LEFT JOIN of a lookup table"
            ),
        }
    }

    fn scan(&mut self, name: &str) -> Result<Vec<Expr>> {
        match self.views.get(name) {
            Some(view) => self.columns(view),
            None if name == self.check.request.name => {
                Ok((0..=self.check.request.columns.len()).map(expr::column).collect())
            }
            None => plan_err!("`{name}` is a lookup table, so it can only be the right side of a LEFT JOIN"),
        }
    }

    /// `expr`, which names the columns of `input`, given what those are.
    fn over_row(&mut self, expr: &Expr, input: &LogicalPlan, given: &[Expr]) -> Result<Expr> {
        let inlined = expr::inline(&expr::prepare(expr, input.schema())?, given);
        let mut parts = 0;
        inlined.apply(|_| {
            parts += 1;
            Ok(TreeNodeRecursion::Continue)
        })?;
        if parts > MAX_EXPR_PARTS {
            return plan_err!("with its views written out, a check has at most {MAX_EXPR_PARTS} parts");
        }
        self.check.with_restrictions(inlined).map_err(|error| located(error, std::slice::from_ref(expr)))
    }

    fn join(&mut self, join: &Join) -> Result<Vec<Expr>> {
        let mut columns = self.columns(&join.left)?;
        let wrong = || {
            plan_err!(
                "in a check, write a join as LEFT JOIN <lookup table> ON <expression> = <its key column>"
            )
        };
        let Some(table) = self.lookup_table(&join.right).filter(|_| join.join_type == JoinType::Left) else {
            return wrong();
        };
        let first_column = self.check.types.len();
        self.check.types.extend(table.columns.iter().map(|column| column.data_type.clone()));
        columns.extend((first_column..self.check.types.len()).map(expr::column));
        let sides = match (&join.on[..], &join.filter) {
            ([(left, right)], None) => [left, right],
            ([], Some(Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }))) => [&**left, &**right],
            _ => return wrong(),
        };
        let both = LogicalPlan::Join(join.clone());
        let [left, right] =
            [self.over_row(sides[0], &both, &columns)?, self.over_row(sides[1], &both, &columns)?];
        let is_key = |side: &Expr| {
            let column = expr::position(without_conversion(side)).and_then(|at| at.checked_sub(first_column));
            let kind = column.and_then(|column| table.columns.get(column)).map(|column| &column.kind);
            matches!(kind, Some(ColumnKind::Metadata(name)) if name == "key")
        };
        let key = match (is_key(&left), is_key(&right)) {
            (false, true) => left,
            (true, false) => right,
            _ => return wrong(),
        };
        if self.check.reads_fact(&key)
            || expr::columns_read(&key).last().is_some_and(|&last| last >= first_column)
        {
            return wrong();
        }
        let key = key.cast_to(&DataType::Utf8, &self.check.schema()?)?;
        self.check.lookups.push(CheckLookup { table, key, first_column });
        Ok(columns)
    }

    fn lookup_table(&self, plan: &LogicalPlan) -> Option<Table> {
        match plan {
            LogicalPlan::SubqueryAlias(alias) => self.lookup_table(&alias.input),
            LogicalPlan::TableScan(scan) => {
                self.lookup_tables.iter().find(|table| table.name == scan.table_name.table()).cloned()
            }
            _ => None,
        }
    }
}
