//! Fits arguments to a function's signature, where DataFusion would lose digits or refuse them.

use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, internal_err};
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, col,
};

use super::decimal::Digits;
use super::time::{INTERVAL, is_span};
use super::typed::Typed;

/// The first of these changes that suits the function: none, decimals of one type, DOUBLEs for
/// decimals, DOUBLEs for all numbers, numbers for quoted ones, and intervals for differences of times.
pub(super) fn for_signature(function: &impl UDFCoercionExt, given: Vec<Typed>) -> Vec<Typed> {
    if suits(function, &given) {
        return given;
    }
    let digits =
        given.iter().filter_map(|value| Digits::of(item_of(&value.data_type))).reduce(Digits::covering);
    let one_decimal = |value| match digits {
        Some(digits) => with_items_as(value, DataType::is_decimal, &digits.data_type()),
        None => value,
    };
    let any_float =
        |value: Typed| if value.data_type.is_numeric() { value.fitted(&DataType::Float64) } else { value };
    let as_interval = |value| with_items_as(value, is_span, &INTERVAL);
    let changes: [&dyn Fn(Typed) -> Typed; 5] =
        [&one_decimal, &as_float, &any_float, &Typed::unquoted, &as_interval];
    let mut candidates = changes.into_iter().map(|change| Vec::from_iter(given.iter().cloned().map(change)));
    candidates.find(|candidate| suits(function, candidate)).unwrap_or(given)
}

fn coerced(function: &impl UDFCoercionExt, arguments: &[Typed]) -> Result<Vec<FieldRef>> {
    let field = |argument: &Typed| Field::new("", argument.data_type.clone(), true).into();
    fields_with_udf(&Vec::from_iter(arguments.iter().map(field)), function)
}

fn suits(function: &impl UDFCoercionExt, arguments: &[Typed]) -> bool {
    let keeps_value = |(argument, wanted): (&Typed, FieldRef)| {
        let (from, to) = (item_of(&argument.data_type), item_of(wanted.data_type()));
        let drifts = from.is_floating() && to.is_decimal();
        let loses_digits = *to == DataType::Float32 && Digits::of(from).is_some();
        !drifts && !loses_digits
    };
    coerced(function, arguments).is_ok_and(|wanted| arguments.iter().zip(wanted).all(keeps_value))
}

pub(super) fn as_float(value: Typed) -> Typed {
    with_items_as(value, DataType::is_decimal, &DataType::Float64)
}

/// Converts a value whose type `is_meant`, or an array of such.
fn with_items_as(value: Typed, is_meant: fn(&DataType) -> bool, to: &DataType) -> Typed {
    fn changed(data_type: &DataType, to: &DataType) -> DataType {
        match data_type {
            DataType::List(item) => {
                DataType::List(item.as_ref().clone().with_data_type(changed(item.data_type(), to)).into())
            }
            _ => to.clone(),
        }
    }
    if !is_meant(item_of(&value.data_type)) {
        return value;
    }
    let wanted = changed(&value.data_type, to);
    value.fitted(&wanted)
}

fn item_of(data_type: &DataType) -> &DataType {
    if let DataType::List(item) = data_type { item_of(item.data_type()) } else { data_type }
}

/// Stands for a function until its arguments are settled, so that DataFusion does not refuse them first.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Unfitted {
    function: Arc<ScalarUDF>,
    signature: Signature,
}

impl Unfitted {
    /// None unless the function refuses these arguments, and takes them once they are fitted.
    pub fn call(function: &Arc<ScalarUDF>, given: Vec<Typed>) -> Option<Expr> {
        if coerced(function.as_ref(), &given).is_ok() {
            return None;
        }
        coerced(function.as_ref(), &for_signature(function.as_ref(), given.clone())).ok()?;
        let signature = Signature::variadic_any(function.signature().volatility);
        let arguments = given.into_iter().map(|argument| argument.expr);
        Some(ScalarUDF::from(Self { function: Arc::clone(function), signature }).call(arguments.collect()))
    }

    pub fn unwrapped(function: Arc<ScalarUDF>) -> Arc<ScalarUDF> {
        match function.inner().downcast_ref::<Self>() {
            Some(unfitted) => Arc::clone(&unfitted.function),
            None => function,
        }
    }
}

impl ScalarUDFImpl for Unfitted {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _arguments: &[DataType]) -> Result<DataType> {
        internal_err!("{}() is typed by its fields", self.name())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        let given = call.arg_fields.iter().zip(call.scalar_arguments).map(|(field, constant)| Typed {
            expr: constant.map_or_else(|| col("any"), |value| Expr::Literal(value.clone(), None)),
            data_type: field.data_type().clone(),
        });
        let fields =
            coerced(self.function.as_ref(), &for_signature(self.function.as_ref(), given.collect()))?;
        self.function.return_field_from_args(ReturnFieldArgs { arg_fields: &fields, ..call })
    }

    fn invoke_with_args(&self, _call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        internal_err!("the arguments of {}() were not settled", self.name())
    }
}
