//! `+ - * / % << >>`: the type that each gives, and a result that is right or an error.

use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, AsArray, Datum, Decimal256Array, PrimitiveArray, Scalar, new_null_array,
};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::compute::{binary, try_binary};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DECIMAL256_MAX_PRECISION, DataType, Decimal256Type, Float64Type, Int32Type,
    IntervalMonthDayNanoType, i256,
};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use datafusion::logical_expr::binary::{BinaryTypeCoercer, binary_numeric_coercion};
use datafusion::logical_expr::{ColumnarValue, Operator};

use super::convert::{Fraction, convert};
use super::decimal::{self, Digits, MAX_DIGITS, narrowed, out_of_range, widened};
use super::time::{self, DURATION, INTERVAL, is_span};
use crate::types::type_name;

/// The places of a float that scales a length of time.
const FACTOR: Digits = Digits { whole: 20, places: 30 };

/// The types in which an operator computes.
#[derive(Clone, Debug)]
pub struct Operands {
    pub left: DataType,
    pub right: DataType,
    pub result: DataType,
}

impl Operands {
    pub fn of(left: &DataType, op: Operator, right: &DataType) -> Result<Self> {
        let scales = matches!(op, Operator::Multiply | Operator::Divide);
        let stand_in = |other: &DataType| match other {
            DataType::Null => DataType::Int64,
            span if is_span(span) && scales => DataType::Int64,
            other => other.clone(),
        };
        let found = match (left, right) {
            (DataType::Null, _) => return Self::of(&stand_in(right), op, right),
            (_, DataType::Null) => return Self::of(left, op, &stand_in(left)),
            _ if is_span(left) || is_span(right) => Self::of_spans(left, op, right),
            _ if left.is_integer() && right.is_integer() => Self::of_integers(left, op, right)?,
            _ if !left.is_numeric() || !right.is_numeric() || is_shift(op) => None,
            _ => match Digits::of(left).zip(Digits::of(right)) {
                Some((left, right)) => Some(Self::of_decimals(left, op, right)?),
                None if left == right => Some(Self::all(left.clone())),
                None => Some(Self::all(DataType::Float64)),
            },
        };
        found.ok_or_else(|| {
            let help = if left.is_string() || right.is_string() { "; CAST the text to a number" } else { "" };
            plan_datafusion_err!("cannot compute {} {op} {}{help}", type_name(left), type_name(right))
        })
    }

    fn all(data_type: DataType) -> Self {
        Self { left: data_type.clone(), right: data_type.clone(), result: data_type }
    }

    fn of_integers(left: &DataType, op: Operator, right: &DataType) -> Result<Option<Self>> {
        Ok(match binary_numeric_coercion(left, right) {
            // Ranks and the lengths of arrays are unsigned, and their differences may be negative.
            Some(integer) if integer.is_unsigned_integer() && op == Operator::Minus => Digits::of(&integer)
                .map(|digits| Self { result: DataType::Int64, ..Self::all(digits.data_type()) }),
            Some(integer) if integer.is_integer() => Some(Self::all(integer)),
            // No integer type holds both BIGINT UNSIGNED and a sign.
            _ if is_shift(op) => {
                Some(Self { left: left.clone(), right: right.clone(), result: left.clone() })
            }
            Some(whole) if op == Operator::Divide => Some(Self::all(whole)),
            whole => whole
                .as_ref()
                .and_then(Digits::of)
                .map(|both| Self::of_decimals(both, op, both))
                .transpose()?,
        })
    }

    fn of_decimals(left: Digits, op: Operator, right: Digits) -> Result<Self> {
        let needed = match op {
            Operator::Divide => {
                let result = left.divided_by(right).data_type();
                return Ok(Self { left: left.data_type(), right: right.data_type(), result });
            }
            Operator::Multiply => {
                Digits { whole: left.whole + right.whole + 1, places: left.places + right.places }
            }
            Operator::Modulo => left.covering(right),
            _ => Digits { whole: left.whole.max(right.whole) + 1, ..left.covering(right) },
        };
        if needed.places > MAX_DIGITS {
            return plan_err!(
                "this product has over {MAX_DIGITS} decimal places; round() a factor, or CAST it to DOUBLE"
            );
        }
        let (left, right) = match needed.data_type() {
            DataType::Decimal128(..) => (left.data_type(), right.data_type()),
            _ => (left.wide_type(), right.wide_type()),
        };
        let result = BinaryTypeCoercer::new(&left, &op, &right).get_result_type()?;
        Ok(Self { left, right, result })
    }

    fn of_spans(left: &DataType, op: Operator, right: &DataType) -> Option<Self> {
        let kind = |of: &DataType| match of {
            DataType::Duration(_) => Some(DURATION),
            DataType::Interval(_) => Some(INTERVAL),
            _ if of.is_floating() => Some(FACTOR.data_type()),
            _ => Digits::of(of).map(Digits::data_type),
        };
        let (left, right) = (kind(left)?, kind(right)?);
        let result = match (is_span(&left), op, is_span(&right)) {
            (true, Operator::Plus | Operator::Minus, true) => {
                return Some(Self::all(if left == right { left } else { INTERVAL }));
            }
            (true, Operator::Multiply | Operator::Divide, false) => left.clone(),
            (false, Operator::Multiply, true) => right.clone(),
            (true, Operator::Divide, true) => {
                let length = Digits::of(&DataType::Int64)?;
                length.divided_by(length).data_type()
            }
            _ => return None,
        };
        Some(Self { left, right, result })
    }
}

fn is_shift(op: Operator) -> bool {
    matches!(op, Operator::BitwiseShiftLeft | Operator::BitwiseShiftRight)
}

/// Gives one row if both sides are constants.
pub(super) fn compute(
    left: &ColumnarValue,
    op: Operator,
    right: &ColumnarValue,
    rows: usize,
) -> Result<ArrayRef> {
    let types = Operands::of(&left.data_type(), op, &right.data_type())?;
    if left.data_type().is_null() || right.data_type().is_null() {
        return Ok(new_null_array(&types.result, rows));
    }
    let side =
        |value: &ColumnarValue, to: &DataType, rows| convert(&value.to_array(rows)?, to, Fraction::Round);
    let by_arrow = match op {
        Operator::Plus => numeric::add,
        Operator::Minus => numeric::sub,
        Operator::Modulo => numeric::rem,
        Operator::Multiply if !is_span(&types.result) => numeric::mul,
        Operator::Divide if types.result.is_integer() || types.result.is_floating() => numeric::div,
        _ => {
            return by_row(
                &side(left, &types.left, rows)?,
                op,
                &side(right, &types.right, rows)?,
                &types.result,
            );
        }
    };
    let datum = |value: &ColumnarValue, to: &DataType| -> Result<Box<dyn Datum>> {
        Ok(match value {
            ColumnarValue::Scalar(_) => Box::new(Scalar::new(side(value, to, 1)?)),
            ColumnarValue::Array(_) => Box::new(side(value, to, rows)?),
        })
    };
    let results = by_arrow(datum(left, &types.left)?.as_ref(), datum(right, &types.right)?.as_ref())?;
    if let DataType::Decimal256(DECIMAL256_MAX_PRECISION, _) = types.result {
        return narrowed(results.as_primitive().clone(), &types.result);
    }
    convert(&results, &types.result, Fraction::Refuse)
}

fn by_row(left: &ArrayRef, op: Operator, right: &ArrayRef, result: &DataType) -> Result<ArrayRef> {
    match (is_span(left.data_type()), is_span(right.data_type())) {
        (true, true) => quotients(&time::lengths(left)?, &time::lengths(right)?, [0, 0], result),
        (true, false) => scaled(left, op, right),
        (false, true) => scaled(right, op, left),
        _ if is_shift(op) => shifted(left, op, right, result),
        _ => quotients(&widened(left)?, &widened(right)?, [left, right].map(places_of), result),
    }
}

fn places_of(values: &ArrayRef) -> i32 {
    Digits::of(values.data_type()).map_or(0, |digits| digits.places)
}

/// `step` gives None on overflow.
fn pairwise<L: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    left: &PrimitiveArray<L>,
    right: &Decimal256Array,
    divides: bool,
    result: &DataType,
    step: impl Fn(L::Native, i256) -> Option<O::Native>,
) -> Result<PrimitiveArray<O>> {
    Ok(try_binary(left, right, |left, right| match step(left, right) {
        Some(value) => Ok(value),
        None if divides && right == i256::ZERO => Err(ArrowError::DivideByZero),
        None => Err(ArrowError::ComputeError(out_of_range(result).message().into_owned())),
    })?)
}

/// A result without places stands for an integer, whose division leaves a remainder.
fn quotients(
    left: &Decimal256Array,
    right: &Decimal256Array,
    places: [i32; 2],
    result: &DataType,
) -> Result<ArrayRef> {
    let wanted = Digits::of(result).map_or(0, |digits| digits.places);
    let quotient = |left: i256, right: i256| match wanted {
        0 => left.checked_div(right),
        _ => decimal::divide(decimal::rescale(left, wanted - places[0] + places[1])?, right),
    };
    narrowed(pairwise::<_, Decimal256Type>(left, right, true, result, quotient)?, result)
}

fn scaled(spans: &ArrayRef, op: Operator, factors: &ArrayRef) -> Result<ArrayRef> {
    let (result, divides) = (spans.data_type(), op == Operator::Divide);
    let unit = decimal::power_of_ten(places_of(factors)).ok_or_else(|| out_of_range(result))?;
    let ratio = |factor: i256| if divides { (unit, factor) } else { (factor, unit) };
    let factors = widened(factors)?;
    if let Some(intervals) = spans.as_primitive_opt::<IntervalMonthDayNanoType>() {
        let scale = |interval, factor| time::scale(interval, ratio(factor).0, ratio(factor).1);
        return Ok(Arc::new(pairwise::<_, IntervalMonthDayNanoType>(
            intervals, &factors, divides, result, scale,
        )?));
    }
    let scale = |length: i256, factor| decimal::divide(length.checked_mul(ratio(factor).0)?, ratio(factor).1);
    time::spans(&pairwise(&time::lengths(spans)?, &factors, divides, result, scale)?, result)
}

/// A shift multiplies or divides by a power of two, so it can overflow but loses no high bits.
fn shifted(values: &ArrayRef, op: Operator, bits: &ArrayRef, result: &DataType) -> Result<ArrayRef> {
    let shift = |value: i256, bits: i256| {
        let bits = time::narrow::<u64>(bits)?.min(u64::BITS.into()) as u8;
        Some(if op == Operator::BitwiseShiftLeft { value << bits } else { value >> bits })
    };
    narrowed(pairwise::<_, Decimal256Type>(&widened(values)?, &widened(bits)?, false, result, shift)?, result)
}

/// A DOUBLE too large to be scaled has no digits in those places, so it stays as it is.
pub(super) fn round(values: &ArrayRef, places: &ArrayRef) -> Result<ArrayRef> {
    let (values, places) = (values.as_primitive::<Float64Type>(), places.as_primitive::<Int32Type>());
    Ok(Arc::new(binary::<_, _, _, Float64Type>(values, places, |value, places| {
        let factor = 10_f64.powi(places.saturating_abs());
        match places {
            0.. if (value * factor).is_finite() => (value * factor).round() / factor,
            ..0 if value.is_finite() && factor.is_finite() => (value / factor).round() * factor,
            ..0 if value.is_finite() => 0.0,
            _ => value,
        }
    })?))
}
