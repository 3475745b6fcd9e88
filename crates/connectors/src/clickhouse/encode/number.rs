//! Numbers keep every digit, except in a float.

use std::str::FromStr;

use bigdecimal::num_bigint::{BigInt, Sign};
use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive, Zero};

use super::super::column_type::Exact;
use super::value::{Misfit, OUT_OF_RANGE, Value, WRONG_KIND};

const NO_NUMBER: Misfit = "it is not a number";
const TOO_FINE: Misfit = "it has digits after the point that would be lost; round it in the query";
const INEXACT: Misfit = "a float would hold a different whole number; cast it in the query to allow that";

/// Well past the 78 digits of the widest type. It bounds the work that `1e999999999` could cause.
const MAX_DIGITS: usize = 400;
/// A `DOUBLE` that takes more digits than this to print is the result of arithmetic, not of typing.
const MAX_TYPED_DIGITS: u64 = 12;
/// Such a result may miss its column's last digit by this many places further down.
const NOISE_PLACES: i64 = 3;

enum Units {
    Small(i128),
    Large(BigInt),
}

pub(super) fn write_exact(value: &Value, target: &Exact, out: &mut Vec<u8>) -> Result<(), Misfit> {
    let end = out.len() + target.bytes;
    let is_negative = match units(value, target.scale)? {
        Units::Small(units) if target.small_units.contains(&units) => {
            out.extend_from_slice(&units.to_le_bytes());
            units < 0
        }
        Units::Large(units) if target.units.contains(&units) => {
            out.extend(units.to_signed_bytes_le());
            units.sign() == Sign::Minus
        }
        _ => return Err(OUT_OF_RANGE),
    };
    out.resize(end, if is_negative { 0xff } else { 0 });
    Ok(())
}

/// The value times ten to the `scale`, if that is a whole number which `T` holds.
pub(super) fn scaled<T: TryFrom<i128>>(value: &Value, scale: u32) -> Result<T, Misfit> {
    match units(value, scale)? {
        Units::Small(units) => T::try_from(units).map_err(|_| OUT_OF_RANGE),
        Units::Large(_) => Err(OUT_OF_RANGE),
    }
}

fn units(value: &Value, scale: u32) -> Result<Units, Misfit> {
    if let Some(units) = quick_units(value, scale) {
        return Ok(Units::Small(units));
    }
    let number = match value {
        &Value::Bool(flag) => BigDecimal::from(u8::from(flag)),
        &Value::Exact { units, scale } => BigDecimal::new(units.into(), scale.into()),
        // A float stands for the shortest decimal that reads back as it: 19.99, not 19.98999….
        Value::Float32(float) => parse(&format!("{float:e}"))?,
        Value::Float64(float) => without_noise(parse(&format!("{float:e}"))?, scale),
        Value::Numeral(text) | Value::Text(text) => parse(text.trim())?,
        _ => return Err(WRONG_KIND),
    };
    let rescaled = number.with_scale(scale.into());
    if rescaled != number {
        return Err(TOO_FINE);
    }
    let (units, _) = rescaled.into_bigint_and_exponent();
    Ok(units.to_i128().map_or(Units::Large(units), Units::Small))
}

/// Answers the common cases without allocating.
fn quick_units(value: &Value, scale: u32) -> Option<i128> {
    let times_ten_to = |units: i128, places: u32| units.checked_mul(10_i128.checked_pow(places)?);
    match *value {
        Value::Exact { units, scale: own } if own == scale => Some(units),
        Value::Exact { units, scale: own } => times_ten_to(units, scale.checked_sub(own)?),
        Value::Text(ref text) => times_ten_to(text.parse().ok()?, scale),
        Value::Float64(float) if float.fract() == 0.0 && float.abs() <= u64::MAX as f64 => {
            times_ten_to(float as i128, scale)
        }
        Value::Float64(float) => {
            // Up to 15 digits, no two decimals share a float.
            let factor = 10_u64.checked_pow(scale)? as f64;
            let units = (float * factor).round();
            (units.abs() < 1e15 && units / factor == float).then_some(units as i128)
        }
        _ => None,
    }
}

fn parse(text: &str) -> Result<BigDecimal, Misfit> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E'));
    // Floats have the stricter grammar.
    if text.len() > MAX_DIGITS || !is_plain || f64::from_str(text).is_err() {
        return Err(NO_NUMBER);
    }
    let number = BigDecimal::from_str(text).map_err(|_| NO_NUMBER)?;
    match number.fractional_digit_count() {
        _ if number.is_zero() => Ok(BigDecimal::zero()),
        places if places.unsigned_abs() <= MAX_DIGITS as u64 => Ok(number),
        ..0 => Err(OUT_OF_RANGE),
        _ => Err(TOO_FINE),
    }
}

/// Makes 0.3 of 0.30000000000000004, and leaves 0.304 and 0.3333333333333333 as they are.
fn without_noise(number: BigDecimal, scale: u32) -> BigDecimal {
    let rounded = number.with_scale_round(scale.into(), RoundingMode::HalfEven);
    let noise = BigDecimal::new(1.into(), i64::from(scale) + NOISE_PLACES);
    if number.digits() > MAX_TYPED_DIGITS && (&rounded - &number).abs() <= noise { rounded } else { number }
}

/// The nearest float, which for an integer must be that very number.
pub(super) fn float64(value: &Value) -> Result<f64, Misfit> {
    if let Some(whole) = integer(value) {
        return if whole as f64 as i128 == whole { Ok(whole as f64) } else { Err(INEXACT) };
    }
    match value {
        &Value::Float64(float) => Ok(float),
        Value::Float32(float) => parse_float(&float.to_string()),
        Value::Exact { units, scale } => parse_float(&format!("{units}e-{scale}")),
        Value::Numeral(text) | Value::Text(text) => parse_float(text.trim()),
        _ => Err(WRONG_KIND),
    }
}

pub(super) fn float32(value: &Value) -> Result<f32, Misfit> {
    if let &Value::Float32(float) = value {
        return Ok(float);
    }
    let wide = float64(value)?;
    let narrow = wide as f32;
    if narrow.is_finite() != wide.is_finite() || (narrow == 0.0) != (wide == 0.0) {
        return Err(OUT_OF_RANGE);
    }
    if integer(value).is_some_and(|whole| narrow as i128 != whole) {
        return Err(INEXACT);
    }
    Ok(narrow)
}

fn integer(value: &Value) -> Option<i128> {
    match value {
        &Value::Bool(flag) => Some(flag.into()),
        &Value::Exact { units, scale: 0 } => Some(units),
        Value::Numeral(text) | Value::Text(text) => text.trim().parse().ok(),
        _ => None,
    }
}

fn parse_float(text: &str) -> Result<f64, Misfit> {
    let float: f64 = text.parse().map_err(|_| NO_NUMBER)?;
    let mut significand = text.chars().take_while(|letter| !matches!(letter, 'e' | 'E'));
    let has_size = significand.any(|letter| matches!(letter, '1'..='9'));
    if has_size && (float.is_infinite() || float == 0.0) { Err(OUT_OF_RANGE) } else { Ok(float) }
}
