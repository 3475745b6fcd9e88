//! Single steps, such as a division or a `sum`, in terms that Arroyo computes exactly.

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::Operator;
use weir_plan::meaning::{Digits, Fraction, Operands};
use weir_plan::plain_message;

use super::part::{Part, Refusal, bits_of, cast};

/// Arroyo's quotient has this many more places than its dividend, and is cut off there.
const ADDED_PLACES: i32 = 4;
/// No group has more than 2 to this power of rows.
pub(super) const ROW_BITS: u32 = 32;
/// Holds any integer.
const WHOLE: DataType = DataType::Decimal128(20, 0);

/// None if it is right as it was written.
pub(super) fn arithmetic(left: &Part, op: Operator, right: &Part) -> Result<Option<Part>, Refusal> {
    let types = Operands::of(&left.data_type, op, &right.data_type).map_err(|error| plain_message(&error))?;
    let result = types.result;
    match op {
        _ if left.is_span() || right.is_span() => {
            Err("compute with lengths of time; CAST them to BIGINT".to_owned())
        }
        Operator::BitwiseShiftLeft | Operator::BitwiseShiftRight => Err("shift without wrapping".to_owned()),
        Operator::Divide | Operator::Modulo if result.is_integer() => Ok(None),
        _ if result.is_integer() => {
            let bits =
                if op == Operator::Multiply { left.bits + right.bits } else { left.bits.max(right.bits) + 1 };
            if bits <= bits_of(&result) && types.left.is_signed_integer() {
                return Ok(Some(Part {
                    bits,
                    ..Part::new(format!("{} {op} {}", left.sql, right.sql), result)
                }));
            }
            let wide = format!("{} {op} {}", widened(left), widened(right));
            Ok(Some(Part { wide: Some(wide.clone()), ..Part::new(cast(&wide, &result), result) }))
        }
        Operator::Divide if result.is_decimal() => quotient(left, right, result).map(Some),
        _ => {
            let (left, right) = (
                left.converted(&types.left, Fraction::Round)?,
                right.converted(&types.right, Fraction::Round)?,
            );
            let sql = format!("{} {op} {}", wide_as(&left, &result), wide_as(&right, &result));
            if matches!(result, DataType::Decimal256(..)) {
                return Ok(Some(Part { wide: Some(sql.clone()), ..Part::new(cast(&sql, &result), result) }));
            }
            Ok(Some(Part::new(sql, result)))
        }
    }
}

/// Arroyo's parser nests only so deep, so a chain is cast back once, at its end.
fn widened(integer: &Part) -> String {
    integer.wide.clone().unwrap_or_else(|| cast(&integer.sql, &WHOLE))
}

/// SQL spells a decimal of 256 bits only by giving it over 38 digits.
fn wide_as(operand: &Part, result: &DataType) -> String {
    match (result, Digits::of(&operand.data_type)) {
        (DataType::Decimal256(..), Some(digits)) => {
            operand.wide.clone().unwrap_or_else(|| widest(&operand.sql, digits.places))
        }
        _ => operand.sql.clone(),
    }
}

fn widest(sql: &str, places: i32) -> String {
    format!("CAST({sql} AS DECIMAL(76, {places}))")
}

/// One place more than is wanted, so that the cast rounds as Weir does.
pub(super) fn quotient(left: &Part, right: &Part, result: DataType) -> Result<Part, Refusal> {
    let places = |of: &DataType| Digits::of(of).map_or(0, |digits| digits.places);
    let dividend_places = places(&result) + 1 - ADDED_PLACES;
    if dividend_places < places(&left.data_type) {
        return Err("divide these exactly; CAST one to BIGINT or DOUBLE".to_owned());
    }
    let sql =
        format!("{} / {}", widest(&left.sql, dividend_places), widest(&right.sql, places(&right.data_type)));
    Ok(Part::new(cast(&sql, &result), result))
}

/// Arroyo computes these four in floats.
pub(super) fn rounding(
    name: &str,
    value: &Part,
    result: &DataType,
    has_places: bool,
) -> Result<Part, Refusal> {
    let sql = format!("({})", value.sql);
    let rounded = match name {
        "round" => sql,
        _ if has_places => return Err(format!("{name}() a decimal to some places")),
        "trunc" => format!("{sql} - {sql} % 1"),
        "floor" => format!("{sql} - {sql} % 1 - CASE WHEN {sql} % 1 < 0 THEN 1 ELSE 0 END"),
        _ => format!("{sql} - {sql} % 1 + CASE WHEN {sql} % 1 > 0 THEN 1 ELSE 0 END"),
    };
    Ok(Part::new(cast(&rounded, result), result.clone()))
}

/// The argument of a `sum` that could wrap, as a type that cannot.
pub(super) fn summand(value: &Part) -> Option<Part> {
    let may_wrap = value.data_type.is_integer() && value.bits + ROW_BITS > bits_of(&DataType::Int64);
    may_wrap.then(|| Part::new(cast(&value.sql, &WHOLE), WHOLE))
}

pub(super) fn negated(value: &Part) -> Result<Part, Refusal> {
    if value.is_span() {
        return Err("negate a length of time".to_owned());
    }
    Ok(Part::new(cast(&format!("-{}", cast(&value.sql, &WHOLE)), &value.data_type), value.data_type.clone()))
}
