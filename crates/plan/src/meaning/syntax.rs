//! What must be decided while DataFusion reads the SQL, since it works out types as it goes.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::common::{DFSchema, Result, internal_err, plan_err};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawScalarExpr};
use datafusion::logical_expr::{Expr, Operator, ScalarUDF, Volatility, create_udf};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, VisitMut, visit_expressions_mut};

use super::exprs::{arithmetic, time_arithmetic};
use super::operation::Operation;
use super::signature::Unfitted;
use super::time::{is_span, zoned_type};
use super::typed::{Typed, text_of};
use crate::types::TIMESTAMP;

const FROM_LOCAL_TIME: &str = "from_local_time";

/// Only a name, for [`Operators`] to recognise.
pub(crate) fn functions() -> Vec<Arc<ScalarUDF>> {
    let unplanned = Arc::new(|_: &[_]| internal_err!("{FROM_LOCAL_TIME}() was not planned"));
    vec![Arc::new(create_udf(FROM_LOCAL_TIME, Vec::new(), TIMESTAMP, Volatility::Immutable, unplanned))]
}

/// Literals are read as decimals, but one with an exponent is a DOUBLE, as the standard has it.
pub(crate) fn mark_floats(sql: &mut impl VisitMut) {
    let _ = visit_expressions_mut(sql, |expr| {
        if let ast::Expr::Value(value) = expr
            && let ast::Value::Number(digits, _) = &value.value
            && digits.contains(['e', 'E'])
        {
            let text = ast::Value::SingleQuotedString(digits.replace('_', "")).with_span(value.span);
            let data_type = ast::DataType::Double(ast::ExactNumberInfo::None);
            *expr =
                ast::Expr::TypedString(ast::TypedString { data_type, value: text, uses_odbc_syntax: false });
        }
        ControlFlow::<()>::Continue(())
    });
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
            _ => return Ok(PlannerResult::Original(expr)),
        };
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
                in_zone(time, zone, Operation::FromLocal).map(PlannerResult::Planned)
            }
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

fn in_zone(time: &Expr, zone: &Expr, operation: fn(String) -> Operation) -> Result<Expr> {
    let Some(zone) = text_of(zone) else {
        return plan_err!("a time zone is a constant, such as 'Asia/Tokyo'");
    };
    zoned_type(zone)?;
    Ok(operation(zone.to_owned()).call(vec![time.clone()]))
}
