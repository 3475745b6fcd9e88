//! Settles an expression from its leaves up: Weir's rule for a node first, then DataFusion's.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRewriter};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::{Between, BinaryExpr, Case, Expr, Operator, binary_expr, lit, try_cast};
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;

use super::arithmetic::Operands;
use super::calls;
use super::columns::settle_subquery_comparison;
use super::common_type::{Text, alternatives, comparable, unify};
use super::convert::{Fraction, is_delicate};
use super::operation::Operation;
use super::signature::as_float;
use super::time::{is_span, zone_of};
use super::typed::{Typed, exprs_of};
use crate::types::TIMESTAMP;

pub(crate) fn settle_expr(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let settled = expr.transform_up(|node| {
        let node = rule(node, schema)?;
        if Operation::of(&node).is_some() || matches!(node, Expr::Unnest(_)) {
            return Ok(Transformed::yes(node));
        }
        let coerced = TypeCoercionRewriter::new(schema).f_up(node)?.data;
        Ok(Transformed::yes(coerced.map_children(|child| replace_added_cast(child, schema))?.data))
    });
    Ok(settled?.data)
}

/// A delicate cast that is still there was added by DataFusion, not written.
fn replace_added_cast(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let Expr::Cast(mut added) = expr else { return Ok(Transformed::no(expr)) };
    let (value, to) = (Typed::new(*added.expr, schema)?, added.field.data_type());
    if is_delicate(&value.data_type, to) {
        return Ok(Transformed::yes(value.fitted(to).expr));
    }
    added.expr = Box::new(value.expr);
    Ok(Transformed::no(Expr::Cast(added)))
}

fn rule(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let typed = |expr: Box<Expr>| Typed::new(*expr, schema);
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if compares(op) => {
            let [left, right] = comparables([*left, *right], schema)?;
            binary_expr(left, op, right)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if computes(op) => {
            match (typed(left)?, typed(right)?) {
                (left, right) if left.is_time() || right.is_time() => time_arithmetic(left, op, right),
                (left, right) => arithmetic(left, op, right)?,
            }
        }
        Expr::Between(Between { expr, negated, low, high }) => {
            let [expr, low, high] = comparables([*expr, *low, *high], schema)?.map(Box::new);
            Expr::Between(Between { expr, negated, low, high })
        }
        Expr::InList(InList { expr, list, negated }) => {
            let mut list = exprs_of(comparable(Typed::all([*expr].into_iter().chain(list), schema)?));
            Expr::InList(InList { expr: Box::new(list.remove(0)), list, negated })
        }
        Expr::Case(case) => Expr::Case(settle_case(case, schema)?),
        Expr::Negative(value) => match typed(value)? {
            value if value.data_type.is_integer() || is_span(&value.data_type) => {
                Operation::Negate.call(vec![value.expr])
            }
            value => Expr::Negative(Box::new(value.expr)),
        },
        Expr::Cast(cast) => {
            let to = cast.field.data_type();
            cast_source(typed(cast.expr)?, to).converted(to, Fraction::Round).expr
        }
        Expr::TryCast(cast) => {
            let to = cast.field.data_type();
            match cast_source(typed(cast.expr)?, to) {
                // DataFusion's simplifier drops a TRY_CAST of a number that is compared with a constant.
                value
                    if is_delicate(&value.data_type, to)
                        || (value.data_type.is_numeric() && to.is_numeric()) =>
                {
                    Operation::TryConvert(to.clone()).call(vec![value.expr])
                }
                value => try_cast(value.expr, to.clone()),
            }
        }
        Expr::ScalarFunction(_) if Operation::of(&expr).is_some() => expr,
        Expr::ScalarFunction(call) => calls::scalar(call, schema)?,
        Expr::AggregateFunction(call) => Expr::AggregateFunction(calls::aggregate(call, schema)?),
        Expr::WindowFunction(call) => calls::window(*call, schema)?.into(),
        Expr::InSubquery(_) | Expr::SetComparison(_) => settle_subquery_comparison(expr, schema)?,
        other => other,
    })
}

pub(super) fn compares(op: Operator) -> bool {
    use Operator::*;
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

fn computes(op: Operator) -> bool {
    op.is_numerical_operators() || matches!(op, Operator::BitwiseShiftLeft | Operator::BitwiseShiftRight)
}

/// Over numbers and lengths of time.
pub(super) fn arithmetic(left: Typed, op: Operator, right: Typed) -> Result<Expr> {
    let (left, right) = (left.unquoted(), right.unquoted());
    Operands::of(&left.data_type, op, &right.data_type)?;
    Ok(Operation::arithmetic(left.expr, op, right.expr))
}

pub(super) fn comparables<const N: usize>(exprs: [Expr; N], schema: &DFSchema) -> Result<[Expr; N]> {
    let mut values = comparable(Typed::all(exprs, schema)?).into_iter();
    Ok(std::array::from_fn(|_| values.next().map(|value| value.expr).unwrap_or_default()))
}

fn cast_source(value: Typed, to: &DataType) -> Typed {
    match to {
        // Arrow has no cast from a decimal to a flag.
        DataType::Boolean => as_float(value),
        // A time with a zone becomes a date or a time as its clock reads.
        _ if to.is_temporal() && zone_of(to).is_none() => value.local(),
        _ => value,
    }
}

/// `+` and `-` with a time or a date on a side.
pub(super) fn time_arithmetic(left: Typed, op: Operator, right: Typed) -> Expr {
    let is_date = |value: &Typed| value.data_type == DataType::Date32;
    let (left, right) = match (left, right) {
        (date, step) if is_date(&date) && !is_date(&step) => date_and_step(date, step),
        (step, date) if is_date(&date) && op == Operator::Plus => date_and_step(date, step),
        sides => sides,
    };
    let mut sides = vec![left, right];
    if sides.iter().any(|side| is_span(&side.data_type)) {
        sides = sides.into_iter().map(in_nanoseconds).collect();
    } else {
        sides = unify(sides, Text::Stays);
    }
    let mut sides = exprs_of(sides);
    binary_expr(sides.remove(0), op, sides.remove(0))
}

/// A time in a coarser unit would cut off what is added to it.
fn in_nanoseconds(value: Typed) -> Typed {
    match value.data_type.clone() {
        DataType::Timestamp(_, zone) => value.fitted(&DataType::Timestamp(TimeUnit::Nanosecond, zone)),
        _ => value,
    }
}

/// A number counts days. A date stays one only under a step that is known to be whole days.
fn date_and_step(date: Typed, step: Typed) -> (Typed, Typed) {
    match &step.expr {
        _ if step.data_type.is_integer() => {
            let day = ScalarValue::new_interval_mdn(0, 1, 0);
            let data_type = day.data_type();
            let days = Operation::arithmetic(lit(day), Operator::Multiply, step.expr);
            (date, Typed { expr: days, data_type })
        }
        Expr::Literal(ScalarValue::IntervalMonthDayNano(Some(interval)), _) if interval.nanoseconds == 0 => {
            (date, step)
        }
        _ if is_span(&step.data_type) => (date.fitted(&TIMESTAMP), step),
        _ => (date, step),
    }
}

fn settle_case(case: Case, schema: &DFSchema) -> Result<Case> {
    let (whens, thens): (Vec<_>, Vec<_>) =
        case.when_then_expr.into_iter().map(|(when, then)| (*when, *then)).unzip();
    let (operand, whens) = match case.expr {
        Some(operand) => {
            let mut compared = exprs_of(comparable(Typed::all([*operand].into_iter().chain(whens), schema)?));
            (Some(Box::new(compared.remove(0))), compared)
        }
        None => (None, whens),
    };
    let results = Typed::all(thens.into_iter().chain(case.else_expr.map(|otherwise| *otherwise)), schema)?;
    let mut results = exprs_of(alternatives(results, Text::Stays)?).into_iter().map(Box::new);
    let when_then_expr = whens.into_iter().map(Box::new).zip(results.by_ref()).collect();
    Ok(Case { expr: operand, when_then_expr, else_expr: results.next() })
}
