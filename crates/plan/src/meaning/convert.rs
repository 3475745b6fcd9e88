//! Conversions between types, for the pairs in which Arrow's cast changes the value.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, ListArray, StructArray, UInt32Array, new_null_array,
};
use datafusion::arrow::compute::{cast, cast_with_options, concat, take};
use datafusion::arrow::datatypes::{
    DataType, Decimal256Type, Float32Type, Float64Type, TimeUnit, TimestampNanosecondType, i256,
};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};

use super::decimal::{self, Digits, MAX_DIGITS, STRICT, narrowed, widened};
use super::time::{self, is_span, zone_of};
use crate::types::type_name;

/// What becomes of a fraction on its way to an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fraction {
    /// The SQL says `CAST`.
    Round,
    Refuse,
}

/// Whether Arrow's cast will not do.
pub fn is_delicate(from: &DataType, to: &DataType) -> bool {
    match (from, to) {
        _ if from == to => false,
        (DataType::List(from), DataType::List(to)) => is_delicate(from.data_type(), to.data_type()),
        (DataType::Struct(from), DataType::Struct(to)) => {
            from.iter().map(|field| field.name()).eq(to.iter().map(|field| field.name()))
                && from.iter().zip(to).any(|(from, to)| is_delicate(from.data_type(), to.data_type()))
        }
        (DataType::Float64, DataType::Float32) => true,
        (DataType::Timestamp(_, None), _) => zone_of(to).is_some(),
        (_, DataType::Timestamp(TimeUnit::Nanosecond, None)) => from.is_numeric(),
        _ if from.is_floating() => Digits::of(to).is_some(),
        _ if from.is_decimal() => to.is_floating() || to.is_integer(),
        _ => is_span(from) && is_span(to),
    }
}

/// Fails if any value does not fit.
pub fn convert(values: &ArrayRef, to: &DataType, fraction: Fraction) -> Result<ArrayRef> {
    match (values.data_type(), to) {
        (from, _) if !is_delicate(from, to) => Ok(cast_with_options(values, to, &STRICT)?),
        (_, DataType::List(item)) => {
            // A slice still holds the items of other rows, whose failure would not be its own.
            let own = take(values, &(0..values.len() as u32).collect::<UInt32Array>(), None)?;
            let (_, offsets, items, nulls) = own.as_list::<i32>().clone().into_parts();
            let items = convert(&items, item.data_type(), fraction)?;
            Ok(Arc::new(ListArray::try_new(Arc::clone(item), offsets, items, nulls)?))
        }
        (_, DataType::Struct(fields)) => {
            let columns = values.as_struct().columns().iter().zip(fields);
            let columns = columns.map(|(column, field)| convert(column, field.data_type(), fraction));
            let nulls = values.nulls().cloned();
            Ok(Arc::new(StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, nulls)?))
        }
        (DataType::Timestamp(..), _) => {
            let instants = time::instants(values)?.with_timezone_opt(zone_of(to).cloned());
            Ok(cast_with_options(&instants, to, &STRICT)?)
        }
        (_, DataType::Timestamp(..)) => seconds_to_time(values, to),
        (_, DataType::Interval(_) | DataType::Duration(_)) => time::spans(&time::lengths(values)?, to),
        (_, DataType::Float32) => to_single(values),
        (from, DataType::Float64) => {
            let places = Digits::of(from).map_or(0, |digits| digits.places);
            Ok(Arc::new(widened(values)?.unary::<_, Float64Type>(|value| decimal::to_float(value, places))))
        }
        (from, _) if from.is_decimal() => decimal_to_integer(values, to, fraction),
        _ if to.is_integer() => float_to_integer(values, to, fraction),
        _ => float_to_decimal(values, to),
    }
}

/// Gives null for each value that does not fit.
pub(super) fn try_convert(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if !is_delicate(values.data_type(), to) {
        return Ok(cast(values, to)?);
    }
    match convert(values, to, Fraction::Round) {
        Err(_) if values.len() <= 1 => Ok(new_null_array(to, values.len())),
        Err(_) => {
            let middle = values.len() / 2;
            let first = try_convert(&values.slice(0, middle), to)?;
            let second = try_convert(&values.slice(middle, values.len() - middle), to)?;
            Ok(concat(&[&first, &second])?)
        }
        converted => converted,
    }
}

fn does_not_fit(value: impl std::fmt::Debug, to: &DataType) -> DataFusionError {
    exec_datafusion_err!("{value:?} does not fit {}", type_name(to))
}

fn has_fraction<T>(value: impl std::fmt::Display, to: &DataType) -> Result<T> {
    exec_err!("{value} has a fraction, so it does not fit {}; use round(), floor() or CAST", type_name(to))
}

fn to_single(values: &ArrayRef) -> Result<ArrayRef> {
    let doubles = convert(values, &DataType::Float64, Fraction::Round)?;
    Ok(Arc::new(doubles.as_primitive::<Float64Type>().try_unary::<_, Float32Type, _>(|double| {
        let single = double as f32;
        if single.is_finite() == double.is_finite() {
            Ok(single)
        } else {
            Err(does_not_fit(double, &DataType::Float32))
        }
    })?))
}

fn decimal_to_integer(values: &ArrayRef, to: &DataType, fraction: Fraction) -> Result<ArrayRef> {
    let (wide, places) = (widened(values)?, Digits::of(values.data_type()).map_or(0, |digits| digits.places));
    let whole = wide.try_unary::<_, Decimal256Type, _>(|value| {
        decimal::rescale(value, -places).ok_or_else(|| decimal::out_of_range(to))
    })?;
    let is_changed = |row: &usize| decimal::rescale(whole.value(*row), places) != Some(wide.value(*row));
    if fraction == Fraction::Refuse
        && let Some(row) = (0..wide.len()).filter(|&row| wide.is_valid(row)).find(is_changed)
    {
        return has_fraction(array_value_to_string(values, row)?, to);
    }
    narrowed(whole, to)
}

/// Halves go to the even neighbour, as floats round everywhere else.
fn float_to_integer(values: &ArrayRef, to: &DataType, fraction: Fraction) -> Result<ArrayRef> {
    let doubles = cast_with_options(values, &DataType::Float64, &STRICT)?;
    let whole =
        doubles.as_primitive::<Float64Type>().try_unary::<_, Float64Type, _>(|value| match fraction {
            Fraction::Refuse if value.is_finite() && value.fract() != 0.0 => has_fraction(value, to),
            _ => Ok(value.round_ties_even()),
        })?;
    Ok(cast_with_options(&whole, to, &STRICT)?)
}

fn float_to_decimal(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let places = Digits::of(to).map_or(0, |digits| digits.places);
    let unscaled = match values.as_primitive_opt::<Float32Type>() {
        Some(singles) => singles
            .try_unary(|value| decimal::from_float(value, places).ok_or_else(|| does_not_fit(value, to)))?,
        None => values
            .as_primitive::<Float64Type>()
            .try_unary(|value| decimal::from_float(value, places).ok_or_else(|| does_not_fit(value, to)))?,
    };
    narrowed(unscaled, to)
}

fn seconds_to_time(values: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    let nanoseconds = convert(values, &Digits { whole: MAX_DIGITS, places: 9 }.wide_type(), Fraction::Round)?;
    let times = nanoseconds.as_primitive::<Decimal256Type>().try_unary::<_, TimestampNanosecondType, _>(
        |nanoseconds: i256| time::narrow(nanoseconds).ok_or_else(|| decimal::out_of_range(to)),
    )?;
    Ok(Arc::new(times))
}
