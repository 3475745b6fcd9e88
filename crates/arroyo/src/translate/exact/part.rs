//! A piece of an expression as Arroyo is to read it, and its conversions.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use weir_plan::meaning::{Digits, Fraction, convert, is_delicate};
use weir_plan::{TIMESTAMP, plain_message, type_name};

use crate::translate::spelling::spelled_type;

/// What Arroyo cannot do, as the end of a sentence.
pub(super) type Refusal = String;

#[derive(Clone)]
pub(super) struct Part {
    pub sql: String,
    /// As Weir has it.
    pub data_type: DataType,
    pub constant: Option<ScalarValue>,
    /// For an integer: a bound on its size, in bits.
    pub bits: u32,
    /// For a number that is computed in a wider type: the same before it is cast back.
    pub wide: Option<String>,
    /// For a float: it is known to have no fraction.
    pub is_whole: bool,
}

pub(super) fn cast(sql: &str, to: &DataType) -> String {
    format!("CAST({sql} AS {})", spelled_type(to).unwrap_or_else(|| type_name(to)))
}

/// Two minus signs in a row would start a comment.
fn signed(number: String) -> String {
    if number.starts_with('-') { format!("({number})") } else { number }
}

/// The bits that the type's largest value takes.
pub(super) fn bits_of(integer: &DataType) -> u32 {
    8 * integer.primitive_width().unwrap_or(8) as u32 - u32::from(integer.is_signed_integer())
}

impl Part {
    pub fn new(sql: String, data_type: DataType) -> Self {
        Self { sql, bits: bits_of(&data_type), data_type, constant: None, wide: None, is_whole: false }
    }

    /// None for a type that has no literal.
    pub fn literal(value: ScalarValue) -> Option<Self> {
        let data_type = value.data_type();
        let sql = match &value {
            _ if value.is_null() => cast("NULL", &data_type),
            ScalarValue::Boolean(Some(flag)) => flag.to_string(),
            ScalarValue::Int64(Some(number)) => signed(number.to_string()),
            ScalarValue::Float64(Some(number)) if number.is_finite() => signed(format!("{number:?}")),
            ScalarValue::IntervalMonthDayNano(Some(span)) => {
                format!(
                    "INTERVAL '{} months {} days {} nanoseconds'",
                    span.months, span.days, span.nanoseconds
                )
            }
            _ if data_type.is_numeric() => {
                cast(&format!("'{}'", value.cast_to(&DataType::Utf8).ok()?), &data_type)
            }
            _ => return None,
        };
        Some(Self::new(sql, data_type).known_as(value))
    }

    pub fn known_as(mut self, value: ScalarValue) -> Self {
        if let ScalarValue::Int64(Some(number)) = value {
            self.bits = u64::BITS - number.unsigned_abs().leading_zeros();
        }
        Self { constant: Some(value), ..self }
    }

    pub fn is_zoned(&self) -> bool {
        matches!(self.data_type, DataType::Timestamp(_, Some(_)))
    }

    pub fn is_span(&self) -> bool {
        matches!(self.data_type, DataType::Interval(_) | DataType::Duration(_))
    }

    /// Leaves to Arroyo the conversions that it gets right by itself.
    pub fn converted(&self, to: &DataType, fraction: Fraction) -> Result<Self, Refusal> {
        let (from, sql) = (&self.data_type, &self.sql);
        let is_spelled_out = is_delicate(from, to)
            || from.is_decimal()
            || to.is_decimal()
            || (*from == DataType::Float32 && *to == DataType::Float64)
            || (matches!(from, DataType::Timestamp(..) | DataType::Date32) && *to == TIMESTAMP);
        if from == to || !is_spelled_out {
            return Ok(Self { data_type: to.clone(), ..self.clone() });
        }
        if let Some(value) = self.constant.as_ref().filter(|_| to.is_numeric()) {
            let converted = value.to_array().and_then(|value| convert(&value, to, fraction));
            let converted = converted.and_then(|value| ScalarValue::try_from_array(&value, 0));
            let converted = converted.map_err(|error| format!("compute this: {}", plain_message(&error)))?;
            return Self::literal(converted).ok_or_else(|| self.cannot_become(to));
        }
        // Text is the one way between floats and decimals that changes no digit.
        let by_text = || cast(&cast(sql, &DataType::Utf8), to);
        let sql = match fraction {
            _ if !is_delicate(from, to) => cast(sql, to),
            _ if from.is_decimal() && to.is_floating() => by_text(),
            _ if from.is_floating() && to.is_decimal() => {
                // Arroyo reads no exponent into a decimal.
                format!(
                    "CASE WHEN CAST({sql} AS TEXT) LIKE '%e%' THEN {} ELSE {} END",
                    cast(sql, to),
                    by_text()
                )
            }
            Fraction::Round if to.is_integer() => match Digits::of(from) {
                Some(digits) => {
                    cast(&cast(sql, &Digits { whole: digits.whole + 1, places: 0 }.data_type()), to)
                }
                None => cast(
                    &format!(
                        "CASE WHEN abs({sql}) % 1 = 0.5 THEN 2 * round(({sql}) / 2) ELSE round({sql}) END"
                    ),
                    to,
                ),
            },
            _ if *to == DataType::Float32 => cast(sql, to),
            _ => return Err(self.cannot_become(to)),
        };
        Ok(Self::new(sql, to.clone()))
    }

    fn cannot_become(&self, to: &DataType) -> Refusal {
        format!("turn this {} into {} without changing it", type_name(&self.data_type), type_name(to))
    }

    /// A length of time in nanoseconds.
    pub fn length(&self) -> Result<Self, Refusal> {
        let nanoseconds = DataType::Duration(TimeUnit::Nanosecond);
        let known = self.constant.as_ref().and_then(|span| {
            let length = convert(&span.to_array().ok()?, &nanoseconds, Fraction::Round).ok()?;
            Self::literal(ScalarValue::try_from_array(&length, 0).ok()?.cast_to(&DataType::Int64).ok()?)
        });
        match known {
            Some(length) => Ok(length),
            None if self.data_type == nanoseconds => {
                Ok(Self::new(cast(&self.sql, &DataType::Int64), DataType::Int64))
            }
            None => {
                Err("compare a length of time that is neither a constant nor one time minus another"
                    .to_owned())
            }
        }
    }
}
