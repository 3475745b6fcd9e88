//! Respells an expression from its leaves up.
//!
//! Each node is planned alone, with a column standing in for each operand.

use datafusion::arrow::datatypes::{Field, Schema};
use datafusion::common::{DFSchema, DataFusionError};
use datafusion::logical_expr::ExprSchemable;
use datafusion::sql::sqlparser::ast::{Expr, Ident, Spanned, WindowSpec, WindowType};
use weir_plan::{Place, PlanError, Typer, plain_message};

use super::node::{Node, STAND_IN};
use super::operands::each_operand;
use super::part::{Part, Refusal};
use crate::translate::spelling::expression;

/// What the expressions of one `SELECT` may read.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub typer: &'a Typer,
    pub columns: &'a DFSchema,
}

impl Scope<'_> {
    /// `statement` is the place of an error that has none of its own.
    pub fn respell(self, expr: &mut Expr, statement: Place) -> Result<(), PlanError> {
        let (part, is_changed) = self.part(expr, statement)?;
        if is_changed {
            *expr = expression(&part.sql, place_of(expr, statement))?;
        }
        Ok(())
    }

    /// Also says whether it differs from what was written.
    fn part(self, expr: &Expr, statement: Place) -> Result<(Part, bool), PlanError> {
        let (mut written, mut operands, mut is_changed) = (expr.clone(), Vec::new(), false);
        each_operand(&mut written, |operand| {
            let (part, changed) = self.part(operand, statement)?;
            is_changed |= changed;
            // Some functions need to see their constants.
            if part.constant.is_none() || part.data_type.is_decimal() || changed {
                *operand = Expr::Identifier(Ident::new(format!("{STAND_IN}{}", operands.len())));
            }
            operands.push(part);
            Ok(())
        })?;
        let refused =
            |cause: Refusal| PlanError::new(place_of(expr, statement), format!("Arroyo cannot {cause}"));
        let node = self
            .plan(written, operands)
            .map_err(|error| refused(format!("take this: {}", plain_message(&error))))?;
        let plain = node.filled(&node.operands);
        let part = node.spelled().map_err(refused)?;
        is_changed |= part.sql != plain;
        Ok((part, is_changed))
    }

    fn plan(self, written: Expr, operands: Vec<Part>) -> Result<Node, DataFusionError> {
        let stand_ins = operands.iter().enumerate();
        let stand_ins = stand_ins
            .map(|(index, part)| Field::new(format!("{STAND_IN}{index}"), part.data_type.clone(), true));
        let mut columns = DFSchema::try_from(Schema::new(Vec::from_iter(stand_ins)))?;
        columns.merge(self.columns);
        let mut alone = written.clone();
        if let Expr::Function(call) = &mut alone
            && let Some(WindowType::NamedWindow(_)) = call.over
        {
            let (partition_by, order_by) = Default::default();
            let unnamed = WindowSpec { window_name: None, partition_by, order_by, window_frame: None };
            call.over = Some(WindowType::WindowSpec(unnamed));
        }
        let planned = self.typer.expr(alone, &columns)?.unalias_nested().data;
        Ok(Node { result: planned.get_type(&columns)?, written, planned, operands })
    }
}

fn place_of(expr: &Expr, statement: Place) -> Place {
    let start = expr.span().start;
    if start.line > 0 { start.into() } else { statement }
}
