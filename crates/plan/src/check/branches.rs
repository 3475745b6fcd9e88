//! Takes a check's `CASE` apart, so that the store can decide a request in one step.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{BinaryExpr, Case, Expr, ExprSchemable, Operator, lit};

use super::model::{Branch, CheckPlan, Condition, FactKind};
use crate::expr;
use crate::listed::{LISTED, arguments_of};
use crate::meaning::Operation;

impl CheckPlan {
    pub(super) fn branches_of(&self, reason: &Expr) -> Result<Vec<Branch>> {
        let Expr::Case(Case { expr: None, when_then_expr, else_expr }) = reason else {
            return Ok(vec![self.branch(&lit(true), reason)?]);
        };
        let mut branches = Vec::new();
        for (condition, reason) in when_then_expr {
            branches.push(self.branch(condition, reason)?);
        }
        if let Some(otherwise) = else_expr {
            branches.extend(self.branches_of(otherwise)?);
        }
        Ok(branches)
    }

    fn branch(&self, condition: &Expr, reason: &Expr) -> Result<Branch> {
        if let Expr::Literal(ScalarValue::Utf8(Some(text)), _) = reason
            && (text.is_empty() || text == "ok")
        {
            return plan_err!("'{text}' is no reason to deny a request; to allow it, give NULL");
        }
        let reason = reason.clone().cast_to(&DataType::Utf8, &self.schema()?)?;
        Ok(Branch { condition: self.condition(condition)?, reason })
    }

    fn condition(&self, expr: &Expr) -> Result<Condition> {
        if let Some([Expr::Literal(ScalarValue::Utf8(Some(list)), _), value]) = arguments_of(expr, LISTED)
            && !self.reads_fact(value)
        {
            return Ok(Condition::Listed { list: list.clone(), value: Box::new(value.clone()) });
        } else if let Some(fact) = self.fact_in(expr) {
            return Ok(Condition::Restricted { fact });
        }
        let comparison = match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::And => {
                    return Ok(Condition::All(vec![self.condition(left)?, self.condition(right)?]));
                }
                Operator::Or => {
                    return Ok(Condition::Any(vec![self.condition(left)?, self.condition(right)?]));
                }
                Operator::Gt | Operator::GtEq => self.exceeds(left, right, *op == Operator::GtEq)?,
                Operator::Lt | Operator::LtEq => self.exceeds(right, left, *op == Operator::LtEq)?,
                _ => None,
            },
            _ => None,
        };
        let holds = expr.clone().cast_to(&DataType::Boolean, &self.schema()?)?;
        Ok(comparison.unwrap_or(Condition::Holds(Box::new(holds))))
    }

    /// None unless `total` is a window's result with all its digits, and `limit` is known beforehand.
    fn exceeds(&self, total: &Expr, limit: &Expr, or_equals: bool) -> Result<Option<Condition>> {
        let converted = match (total, Operation::of(total)) {
            (Expr::Cast(cast), _) => &cast.expr,
            (_, Some((Operation::Convert(..), [value]))) => value,
            _ => total,
        };
        let Some(fact) = self.fact_in(converted).filter(|_| !self.reads_fact(limit)) else { return Ok(None) };
        let FactKind::Window { tally, .. } = self.facts[fact].kind else { return Ok(None) };
        let places = match limit.get_type(&self.schema()?)? {
            DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale @ ..=18) => scale,
            integer if integer.is_integer() => 0,
            _ => return Ok(None),
        };
        if matches!(limit, Expr::Literal(value, _) if value.to_string().starts_with('-')) {
            return plan_err!("{NEGATIVE_LIMIT}");
        }
        let keeps_digits = places >= self.tallies[tally].kind.scale();
        Ok(keeps_digits.then(|| Condition::Exceeds { fact, limit: Box::new(limit.clone()), or_equals }))
    }

    fn fact_in(&self, expr: &Expr) -> Option<usize> {
        let column = expr::position(expr)?;
        self.facts.iter().position(|fact| fact.column == column)
    }
}

pub(super) const NEGATIVE_LIMIT: &str = "a limit is below zero, so every request would exceed it";
