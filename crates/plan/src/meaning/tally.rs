//! Running totals for `sum` and `avg`, whose result does not depend on the order of their rows.

use std::fmt::Debug;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal256Array, Float64Array, Int64Array};
use datafusion::arrow::datatypes::{
    DECIMAL128_MAX_PRECISION, DataType, Decimal256Type, Float64Type, Int64Type, i256,
};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};

use super::convert::{Fraction, convert};
use super::decimal::{self, Digits, MAX_DIGITS, narrowed, widened};
use super::time::{self, DURATION, is_span};
use crate::types::type_name;

/// A sum has this many more digits than what it adds.
const HEADROOM: i32 = 10;
/// Enough places of an integer's average for the nearest DOUBLE.
const AVERAGE_PLACES: i32 = 36;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Goal {
    Sum,
    Average,
}

impl Goal {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Average => "avg",
        }
    }

    /// The type in which values are added.
    pub(super) fn input_type(self, given: &DataType) -> Result<DataType> {
        Ok(match *given {
            DataType::Decimal256(precision, scale) if i32::from(scale) <= MAX_DIGITS - HEADROOM => {
                DataType::Decimal256(precision.min((MAX_DIGITS - HEADROOM) as u8), scale)
            }
            DataType::Decimal128(..) => given.clone(),
            _ if given.is_unsigned_integer() => DataType::UInt64,
            _ if given.is_integer() || given.is_null() => DataType::Int64,
            _ if given.is_floating() => DataType::Float64,
            _ if is_span(given) => DURATION,
            _ => {
                return plan_err!(
                    "{}() takes numbers or lengths of time, not {}",
                    self.name(),
                    type_name(given)
                );
            }
        })
    }

    pub(super) fn result_type(self, input: &DataType) -> Result<DataType> {
        Ok(match (self, input, Digits::of(input)) {
            (Self::Average, _, _) if input.is_integer() => DataType::Float64,
            (Self::Average, _, Some(digits)) => {
                digits.divided_by(Digits { whole: 20, places: 0 }).data_type()
            }
            (Self::Sum, DataType::Decimal128(precision, scale), _) => {
                DataType::Decimal128((precision + HEADROOM as u8).min(DECIMAL128_MAX_PRECISION), *scale)
            }
            (Self::Sum, DataType::Decimal256(..), Some(digits)) => {
                Digits { whole: digits.whole + HEADROOM, ..digits }.wide_type()
            }
            _ => input.clone(),
        })
    }
}

/// The total of some rows. Checkpoints hold its [`Tally::columns`].
pub trait Tally: Copy + Debug + Default + Send + Sync + 'static {
    /// A total for each row by itself.
    fn of_values(values: &ArrayRef) -> Result<Vec<Self>>;

    fn add(self, other: Self) -> Self;

    fn columns(totals: &[Self]) -> Vec<ArrayRef>;

    /// Gives the total in a row of `columns`.
    fn reader(columns: &[ArrayRef]) -> impl Fn(usize) -> Self;

    /// The results for values of the type `input`. Null where there was none.
    fn finish(totals: &[Self], goal: Goal, input: &DataType) -> Result<ArrayRef>;
}

/// Of integers, decimals or durations. It is too wide to overflow.
#[derive(Clone, Copy, Debug, Default)]
pub struct ExactTotal {
    /// Without the point.
    sum: i256,
    values: i64,
}

impl Tally for ExactTotal {
    fn of_values(values: &ArrayRef) -> Result<Vec<Self>> {
        let values = if is_span(values.data_type()) { time::lengths(values)? } else { widened(values)? };
        Ok(values
            .iter()
            .map(|value| value.map_or_else(Self::default, |sum| Self { sum, values: 1 }))
            .collect())
    }

    fn add(self, other: Self) -> Self {
        Self { sum: self.sum.wrapping_add(other.sum), values: self.values + other.values }
    }

    fn columns(totals: &[Self]) -> Vec<ArrayRef> {
        let sums = Decimal256Array::from_iter_values(totals.iter().map(|total| total.sum));
        vec![
            Arc::new(sums.with_data_type(Digits { whole: MAX_DIGITS, places: 0 }.wide_type())),
            Arc::new(Int64Array::from_iter_values(totals.iter().map(|total| total.values))),
        ]
    }

    fn reader(columns: &[ArrayRef]) -> impl Fn(usize) -> Self {
        let sums = columns[0].as_primitive::<Decimal256Type>().values();
        let values = columns[1].as_primitive::<Int64Type>().values();
        |row| Self { sum: sums[row], values: values[row] }
    }

    fn finish(totals: &[Self], goal: Goal, input: &DataType) -> Result<ArrayRef> {
        let result = goal.result_type(input)?;
        let overflow = || exec_datafusion_err!("the {} overflows {}", goal.name(), type_name(&result));
        let places = |of: &DataType| match of {
            DataType::Float64 => AVERAGE_PLACES,
            _ => Digits::of(of).map_or(0, |digits| digits.places),
        };
        let unscaled = totals.iter().map(|total| match (total.values, goal) {
            (0, _) => Ok(None),
            (_, Goal::Sum) => Ok(Some(total.sum)),
            (values, Goal::Average) => decimal::rescale(total.sum, places(&result) - places(input))
                .and_then(|sum| decimal::divide(sum, values.into()))
                .map(Some)
                .ok_or_else(overflow),
        });
        let unscaled: Decimal256Array = unscaled.collect::<Result<_>>()?;
        match result {
            DataType::Float64 => Ok(Arc::new(
                unscaled.unary::<_, Float64Type>(|value| decimal::to_float(value, AVERAGE_PLACES)),
            )),
            DataType::Duration(_) => time::spans(&unscaled, &result),
            _ => narrowed(unscaled, &result).map_err(|_| overflow()),
        }
    }
}

/// Carries its rounding errors alongside.
#[derive(Clone, Copy, Debug, Default)]
pub struct FloatTotal {
    sum: f64,
    error: f64,
    values: i64,
}

impl Tally for FloatTotal {
    fn of_values(values: &ArrayRef) -> Result<Vec<Self>> {
        let values = values.as_primitive::<Float64Type>().iter();
        Ok(values
            .map(|value| value.map_or_else(Self::default, |sum| Self { sum, error: 0.0, values: 1 }))
            .collect())
    }

    /// Knuth's two-sum.
    fn add(self, other: Self) -> Self {
        let sum = self.sum + other.sum;
        let share = sum - self.sum;
        let lost = (self.sum - (sum - share)) + (other.sum - share);
        Self { sum, error: self.error + other.error + lost, values: self.values + other.values }
    }

    fn columns(totals: &[Self]) -> Vec<ArrayRef> {
        vec![
            Arc::new(Float64Array::from_iter_values(totals.iter().map(|total| total.sum))),
            Arc::new(Float64Array::from_iter_values(totals.iter().map(|total| total.error))),
            Arc::new(Int64Array::from_iter_values(totals.iter().map(|total| total.values))),
        ]
    }

    fn reader(columns: &[ArrayRef]) -> impl Fn(usize) -> Self {
        let [sums, errors] = [0, 1].map(|column| columns[column].as_primitive::<Float64Type>().values());
        let values = columns[2].as_primitive::<Int64Type>().values();
        move |row| Self { sum: sums[row], error: errors[row], values: values[row] }
    }

    fn finish(totals: &[Self], goal: Goal, _input: &DataType) -> Result<ArrayRef> {
        let results = totals.iter().map(|total| {
            let sum = total.sum + total.error;
            if !sum.is_finite() {
                return exec_err!("the sum overflows DOUBLE, or one of its values is not a finite number");
            }
            Ok((total.values > 0)
                .then(|| if goal == Goal::Average { sum / total.values as f64 } else { sum }))
        });
        Ok(Arc::new(results.collect::<Result<Float64Array>>()?))
    }
}

/// The one result for all of `values`.
pub(super) fn of_all(values: &ArrayRef, goal: Goal) -> Result<ArrayRef> {
    of_runs(values, std::iter::once(0..values.len()), goal)
}

/// A result for each array.
pub(super) fn of_arrays(arrays: &ArrayRef, goal: Goal) -> Result<ArrayRef> {
    let arrays = arrays.as_list::<i32>();
    let offsets = arrays.value_offsets();
    let (first, end) = (offsets[0] as usize, offsets[arrays.len()] as usize);
    let items = arrays.values().slice(first, end - first);
    let items = convert(&items, &goal.input_type(items.data_type())?, Fraction::Round)?;
    let run = |row: usize| match arrays.is_valid(row) {
        true => offsets[row] as usize - first..offsets[row + 1] as usize - first,
        false => 0..0,
    };
    of_runs(&items, (0..arrays.len()).map(run), goal)
}

fn of_runs(
    values: &ArrayRef,
    runs: impl Iterator<Item = std::ops::Range<usize>>,
    goal: Goal,
) -> Result<ArrayRef> {
    fn by<T: Tally>(
        values: &ArrayRef,
        runs: impl Iterator<Item = std::ops::Range<usize>>,
        goal: Goal,
    ) -> Result<ArrayRef> {
        let each = T::of_values(values)?;
        let totals: Vec<T> = runs.map(|run| each[run].iter().copied().fold(T::default(), T::add)).collect();
        T::finish(&totals, goal, values.data_type())
    }
    match values.data_type() {
        DataType::Float64 => by::<FloatTotal>(values, runs, goal),
        _ => by::<ExactTotal>(values, runs, goal),
    }
}
