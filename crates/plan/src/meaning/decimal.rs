//! Exact numbers: their types, and the steps that Arrow does inexactly.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal256Array};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Decimal256Type, DecimalType, i256,
};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};

use crate::types::type_name;

/// The most digits that a computed decimal has.
pub(super) const MAX_DIGITS: i32 = DECIMAL256_MAX_PRECISION as i32;

/// A quotient has at least this many places, and this many more than its dividend.
const QUOTIENT_PLACES: i32 = 18;
const ADDED_PLACES: i32 = 6;
/// Leaves a quotient room for any integer.
const MAX_QUOTIENT_PLACES: i32 = MAX_DIGITS - 20;

pub(super) const STRICT: CastOptions =
    CastOptions { safe: false, format_options: datafusion::arrow::util::display::FormatOptions::new() };

/// How many digits an exact type has before and after the point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digits {
    pub whole: i32,
    pub places: i32,
}

impl Digits {
    /// None unless it is an integer or a decimal.
    pub fn of(data_type: &DataType) -> Option<Self> {
        let whole = match *data_type {
            DataType::Int8 | DataType::UInt8 => 3,
            DataType::Int16 | DataType::UInt16 => 5,
            DataType::Int32 | DataType::UInt32 => 10,
            DataType::Int64 | DataType::UInt64 => 20,
            DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
                return Some(Self { whole: i32::from(precision) - i32::from(scale), places: scale.into() });
            }
            _ => return None,
        };
        Some(Self { whole, places: 0 })
    }

    /// Holds every value of either.
    pub fn covering(self, other: Self) -> Self {
        Self { whole: self.whole.max(other.whole), places: self.places.max(other.places) }
    }

    pub fn divided_by(self, divisor: Self) -> Self {
        let places = (self.places + ADDED_PLACES).clamp(QUOTIENT_PLACES, MAX_QUOTIENT_PLACES);
        Self { whole: self.whole + divisor.places, places: places.max(self.places) }
    }

    /// Whether it has as many places as a quotient, whose last ones are rounded.
    pub fn is_quotient(self) -> bool {
        self.places >= QUOTIENT_PLACES
    }

    /// The narrowest decimal with these digits. Past the limit, it has fewer before the point.
    pub fn data_type(self) -> DataType {
        match u8::try_from((self.whole + self.places).max(1)) {
            Ok(precision @ ..=DECIMAL128_MAX_PRECISION) => DataType::Decimal128(precision, self.places as i8),
            _ => self.wide_type(),
        }
    }

    pub(super) fn wide_type(self) -> DataType {
        DataType::Decimal256((self.whole + self.places).clamp(1, MAX_DIGITS) as u8, self.places as i8)
    }
}

pub(super) fn out_of_range(data_type: &DataType) -> DataFusionError {
    exec_datafusion_err!("the result overflows {}", type_name(data_type))
}

/// Integers or decimals in the widest type, with the places that they have.
pub(super) fn widened(values: &dyn Array) -> Result<Decimal256Array> {
    let places = Digits::of(values.data_type()).map_or(0, |digits| digits.places);
    let wide = cast_with_options(values, &Digits { whole: MAX_DIGITS, places }.wide_type(), &STRICT)?;
    Ok(wide.as_primitive::<Decimal256Type>().clone())
}

/// `unscaled`, which has the places of the exact type `wanted`, as that type.
pub(super) fn narrowed(unscaled: Decimal256Array, wanted: &DataType) -> Result<ArrayRef> {
    let digits = Digits::of(wanted).ok_or_else(|| out_of_range(wanted))?;
    let wide = unscaled.with_data_type(Digits { whole: MAX_DIGITS, ..digits }.wide_type());
    wide.validate_decimal_precision(DECIMAL256_MAX_PRECISION).map_err(|_| out_of_range(wanted))?;
    cast_with_options(&wide, wanted, &STRICT).map_err(|_| out_of_range(wanted))
}

pub(super) fn power_of_ten(exponent: i32) -> Option<i256> {
    let largest = Decimal256Type::MAX_FOR_EACH_PRECISION.get(usize::try_from(exponent).ok()?)?;
    Some(*largest + i256::ONE)
}

/// Halves round away from zero.
pub(super) fn divide(dividend: i256, divisor: i256) -> Option<i256> {
    let quotient = dividend.checked_div(divisor)?;
    let rest = (dividend - quotient * divisor).wrapping_abs();
    if rest < divisor.wrapping_abs() - rest {
        return Some(quotient);
    }
    Some(quotient + dividend.signum() * divisor.signum())
}

/// `value` with `added` more places, or rounded to fewer.
pub(super) fn rescale(value: i256, added: i32) -> Option<i256> {
    match power_of_ten(added.abs()) {
        Some(factor) if added >= 0 => value.checked_mul(factor),
        Some(factor) => divide(value, factor),
        None if added < 0 || value == i256::ZERO => Some(i256::ZERO),
        None => None,
    }
}

/// The nearest DOUBLE.
pub(super) fn to_float(unscaled: i256, places: i32) -> f64 {
    // A division of two exact floats is rounded once.
    match unscaled.to_i128() {
        Some(small) if small.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && (0..=22).contains(&places) => {
            small as f64 / 10_i128.pow(places as u32) as f64
        }
        _ => format!("{unscaled}e{}", -places).parse().unwrap_or(f64::NAN),
    }
}

/// A float counts as the number that it prints as: 19.99, not 19.98999….
pub(super) fn from_float(value: impl std::fmt::LowerExp, places: i32) -> Option<i256> {
    let printed = format!("{value:e}");
    let (mantissa, exponent) = printed.split_once('e')?;
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = i256::from_i128(format!("{whole}{fraction}").parse().ok()?);
    rescale(digits, exponent.parse::<i32>().ok()? - fraction.len() as i32 + places)
}
