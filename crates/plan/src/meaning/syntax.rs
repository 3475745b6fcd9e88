//! What must be decided while DataFusion reads the SQL, since it works out types as it goes.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, internal_err, plan_err};
use datafusion::functions_nested::concat::{array_append_udf, array_prepend_udf};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawScalarExpr};
use datafusion::logical_expr::{
    Expr, ExprSchemable, Operator, ScalarUDF, Volatility, binary_expr, create_udf,
};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::convert::Fraction;
use super::exprs::{arithmetic, comparables, compares, time_arithmetic};
use super::marks::INSTANT;
use super::operation::Operation;
use super::signature::Unfitted;
use super::time::{is_span, zone_of, zoned_type};
use super::typed::{Typed, text_of};
use crate::types::TIMESTAMP;

const FROM_LOCAL_TIME: &str = "from_local_time";

/// Only names, for [`Operators`] to recognise.
pub(crate) fn functions() -> Vec<Arc<ScalarUDF>> {
    let named = |name: &'static str| {
        let unplanned = Arc::new(move |_: &[_]| internal_err!("{name}() was not planned"));
        Arc::new(create_udf(name, Vec::new(), TIMESTAMP, Volatility::Immutable, unplanned))
    };
    vec![named(FROM_LOCAL_TIME), named(INSTANT)]
}

/// An operand's type may still change when it is settled, so these choose no conversion yet.
#[derive(Debug)]
pub(crate) struct Operators;

impl ExprPlanner for Operators {
    fn plan_binary_op(&self, expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let op = match expr.op {
            BinaryOperator::Plus => Operator::Plus,
            BinaryOperator::Minus => Operator::Minus,
            BinaryOperator::Multiply => Operator::Multiply,
            BinaryOperator::Divide => Operator::Divide,
            BinaryOperator::Modulo => Operator::Modulo,
            BinaryOperator::PGBitwiseShiftLeft => Operator::BitwiseShiftLeft,
            BinaryOperator::PGBitwiseShiftRight => Operator::BitwiseShiftRight,
            BinaryOperator::Eq => Operator::Eq,
            BinaryOperator::NotEq => Operator::NotEq,
            BinaryOperator::Lt => Operator::Lt,
            BinaryOperator::LtEq => Operator::LtEq,
            BinaryOperator::Gt => Operator::Gt,
            BinaryOperator::GtEq => Operator::GtEq,
            BinaryOperator::StringConcat => return with_item(expr, schema),
            _ => return Ok(PlannerResult::Original(expr)),
        };
        if compares(op) {
            return comparison(expr, op, schema);
        }
        match (Typed::new(expr.left.clone(), schema), Typed::new(expr.right.clone(), schema)) {
            (Ok(left), Ok(right)) if !left.is_time() && !right.is_time() => {
                arithmetic(left, op, right).map(PlannerResult::Planned)
            }
            // A date may become a time here.
            (Ok(left), Ok(right)) if [&left, &right].iter().any(|side| is_span(&side.data_type)) => {
                Ok(PlannerResult::Planned(time_arithmetic(left, op, right)))
            }
            _ => Ok(PlannerResult::Original(expr)),
        }
    }

    fn plan_at_time_zone(&self, arguments: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        in_zone(&arguments[1], &arguments[0], Operation::AtZone).map(PlannerResult::Planned)
    }

    fn plan_scalar(&self, call: RawScalarExpr, schema: &DFSchema) -> Result<PlannerResult<RawScalarExpr>> {
        match (call.func.name(), &call.args[..]) {
            ("timezone", [zone, time]) => in_zone(time, zone, Operation::AtZone).map(PlannerResult::Planned),
            (FROM_LOCAL_TIME, [time, zone]) => {
                in_zone(time, zone, Operation::FromLocal).map(without_zone).map(PlannerResult::Planned)
            }
            (INSTANT, [value]) => Ok(PlannerResult::Planned(match zone_of(&value.get_type(schema)?) {
                Some(_) => without_zone(value.clone()),
                None => value.clone(),
            })),
            (FROM_LOCAL_TIME, _) => plan_err!("write {FROM_LOCAL_TIME}(time, 'Asia/Tokyo')"),
            _ => {
                let unfitted = Typed::all(call.args.clone(), schema)
                    .ok()
                    .and_then(|given| Unfitted::call(&call.func, given));
                Ok(unfitted.map_or(PlannerResult::Original(call), PlannerResult::Planned))
            }
        }
    }
}

/// DataFusion would refuse a length of time beside one that is written as text.
fn comparison(expr: RawBinaryExpr, op: Operator, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
    let is_span_and_text = |span: &Expr, text: &Expr| {
        text_of(text).is_some() && span.get_type(schema).is_ok_and(|data_type| is_span(&data_type))
    };
    if !is_span_and_text(&expr.left, &expr.right) && !is_span_and_text(&expr.right, &expr.left) {
        return Ok(PlannerResult::Original(expr));
    }
    let [left, right] = comparables([expr.left, expr.right], schema)?;
    Ok(PlannerResult::Planned(binary_expr(left, op, right)))
}

/// DataFusion would refuse `||` of an array of floats and a decimal.
fn with_item(expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
    let sides = Typed::all([expr.left.clone(), expr.right.clone()], schema)?;
    let function = match (&sides[0].data_type, &sides[1].data_type) {
        (DataType::List(_), item) if item.is_numeric() => array_append_udf(),
        (item, DataType::List(_)) if item.is_numeric() => array_prepend_udf(),
        _ => return Ok(PlannerResult::Original(expr)),
    };
    Ok(Unfitted::call(&function, sides).map_or(PlannerResult::Original(expr), PlannerResult::Planned))
}

fn in_zone(time: &Expr, zone: &Expr, operation: fn(String) -> Operation) -> Result<Expr> {
    let Some(zone) = text_of(zone) else {
        return plan_err!("a time zone is a constant, such as 'Asia/Tokyo'; choose among several with CASE");
    };
    zoned_type(zone)?;
    Ok(operation(zone.to_owned()).call(vec![time.clone()]))
}

/// The same instant. A `CAST` would give what the zone's clock reads.
fn without_zone(time: Expr) -> Expr {
    Operation::Convert(TIMESTAMP, Fraction::Refuse).call(vec![time])
}
