//! `top_values(x, n)`: the `n` greatest different values, greatest first. It is a bounded sample.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, new_null_array};
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::Literal;

use super::kept::Kept;

pub const TOP_VALUES: &str = "top_values";
const MAX_COUNT: i64 = 1000;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct TopValues(Signature);

impl TopValues {
    pub(super) fn function() -> AggregateUDF {
        Self(Signature::user_defined(Volatility::Immutable)).into()
    }

    pub fn is(function: &AggregateUDF) -> bool {
        function.inner().downcast_ref::<Self>().is_some()
    }

    /// How many values a call with these arguments keeps.
    pub fn count(arguments: &[Arc<dyn PhysicalExpr>]) -> Result<usize> {
        match arguments.get(1).and_then(|count| count.downcast_ref::<Literal>()).map(Literal::value) {
            Some(&ScalarValue::Int64(Some(count @ 1..=MAX_COUNT))) => Ok(count as usize),
            _ => Err(plan_datafusion_err!("{TOP_VALUES}() takes a constant count from 1 to {MAX_COUNT}")),
        }
    }
}

impl AggregateUDFImpl for TopValues {
    fn name(&self) -> &str {
        TOP_VALUES
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        match arguments {
            [value, count] if count.is_integer() && !value.is_nested() && !value.is_null() => {
                Ok(vec![value.clone(), DataType::Int64])
            }
            _ => plan_err!("{TOP_VALUES}() takes a value that is no array or struct, and a count"),
        }
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(DataType::new_list(arguments[0].clone(), true))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(Kept::state_fields(&call))
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let (count, result) = (Self::count(call.exprs)?, call.return_field.data_type().clone());
        let finish = move |sorted: &ArrayRef| -> Result<ArrayRef> {
            if sorted.is_empty() {
                return Ok(new_null_array(&result, 1));
            }
            let top = sorted.slice(0, count.min(sorted.len()));
            Ok(Arc::new(SingleRowListArrayBuilder::new(top).build_list_array()))
        };
        Ok(Box::new(Kept::new(&AccumulatorArgs { is_distinct: true, ..call }, true, finish)))
    }
}
