//! Makes a function known to the planner.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Signature, TypeSignature, Volatility};
use weir_plan::Functions;

use crate::aggregate::Aggregate;
use crate::function::{Function, data_type};
use crate::scalar::Scalar;

pub fn register(function: &Function, functions: &mut Functions) {
    let signature = signature(function);
    let function = Arc::new(function.clone());
    if function.is_aggregate() {
        functions.aggregates.push(Arc::new(Aggregate { function, signature }.into()));
    } else {
        functions.scalars.push(Arc::new(Scalar { function, signature }.into()));
    }
}

/// A call may leave out the `Option`s at the end of a scalar function's arguments.
fn signature(function: &Function) -> Signature {
    let types: Vec<DataType> = function.arguments.iter().map(|argument| data_type(argument.of)).collect();
    let required = function.arguments.iter().rposition(|argument| !argument.optional || argument.many);
    let fewest = required.unwrap_or(0) + 1;
    if fewest >= types.len() {
        return Signature::exact(types, Volatility::Immutable);
    }
    let forms = (fewest..=types.len()).map(|count| TypeSignature::Exact(types[..count].to_vec()));
    Signature::one_of(forms.collect(), Volatility::Immutable)
}
