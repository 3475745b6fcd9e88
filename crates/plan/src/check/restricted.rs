//! `restricted(subject_type, subject)`. It is never called: the planner puts a fact in its place.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};

use crate::listed::RESTRICTED;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Restricted(Signature);

pub(super) fn function() -> Arc<ScalarUDF> {
    Arc::new(Restricted(Signature::user_defined(Volatility::Volatile)).into())
}

impl ScalarUDFImpl for Restricted {
    fn name(&self) -> &str {
        RESTRICTED
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        match arguments {
            [_, subject] if !subject.is_nested() => Ok(vec![DataType::Utf8; 2]),
            _ => plan_err!("write {RESTRICTED}('user', user_id)"),
        }
    }

    fn return_type(&self, _arguments: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    /// The planner tries a call on constants, to see whether it fails.
    fn invoke_with_args(&self, _call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(ColumnarValue::Scalar(ScalarValue::Boolean(None)))
    }
}
