//! `coalesce(x, constant)` with `x` evaluated once. DataFusion rewrites it to a CASE that does so twice.

use datafusion::arrow::compute::is_not_null;
use datafusion::arrow::compute::kernels::zip::zip;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

#[derive(Debug, PartialEq, Eq, Hash)]
struct OrElse(Signature);

pub(crate) fn rewrite(expr: Expr) -> Transformed<Expr> {
    if let Expr::Case(case) = &expr
        && let (None, [(when, value)], Some(constant @ Expr::Literal(..))) =
            (&case.expr, &case.when_then_expr[..], case.else_expr.as_deref())
        && matches!(when.as_ref(), Expr::IsNotNull(tested) if tested == value)
    {
        let or_else = ScalarUDF::from(OrElse(Signature::any(2, Volatility::Immutable)));
        return Transformed::yes(or_else.call(vec![value.as_ref().clone(), constant.clone()]));
    }
    Transformed::no(expr)
}

impl ScalarUDFImpl for OrElse {
    fn name(&self) -> &str {
        "or_else"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = call.args[0].to_array(call.number_rows)?;
        Ok(ColumnarValue::Array(match values.logical_null_count() {
            0 => values,
            _ => zip(&is_not_null(&values)?, &values, &call.args[1].to_array(call.number_rows)?)?,
        }))
    }
}
