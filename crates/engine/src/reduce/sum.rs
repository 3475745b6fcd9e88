//! `count`, `sum` and `avg`. Exact sums add and subtract panes as the window slides.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, Float64Array, Int64Array, PrimitiveArray,
};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Float64Type, Int64Type};
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use weir_plan::type_name;

use super::{Ranges, Reducer, indices, moved};

/// The total of each range, or null where it holds no value. `T` is too wide to overflow.
fn totals<T: ArrowPrimitiveType>(array: &ArrayRef, ranges: &Ranges) -> ArrayRef {
    let array = array.as_primitive::<T>();
    let (mut window, mut total, mut values) = (0..0, T::Native::ZERO, 0_usize);
    let totals = ranges.iter().map(|range| {
        if range.start >= window.end {
            (window, total, values) = (range.start..range.start, T::Native::ZERO, 0);
        }
        let (leaving, entering) = moved(&window, range);
        for row in leaving.filter(|&row| array.is_valid(row)) {
            (total, values) = (total.sub_wrapping(array.value(row)), values - 1);
        }
        for row in entering.filter(|&row| array.is_valid(row)) {
            (total, values) = (total.add_wrapping(array.value(row)), values + 1);
        }
        window = range.clone();
        (values > 0).then_some(total)
    });
    Arc::new(totals.collect::<PrimitiveArray<T>>().with_data_type(array.data_type().clone()))
}

/// Counts rows. Rows with a null argument are filtered out beforehand.
pub(super) struct Count;

impl Reducer for Count {
    fn start(&self, _inputs: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        Ok(vec![Arc::new(Int64Array::from_iter_values(ranges.iter().map(|range| range.len() as i64)))])
    }

    fn merge(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.finish(states, ranges)?])
    }

    fn finish(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<ArrayRef> {
        let counts = states[0].as_primitive::<Int64Type>().values();
        let (mut window, mut total) = (0..0, 0);
        Ok(Arc::new(Int64Array::from_iter_values(ranges.iter().map(|range| {
            let (leaving, entering) = moved(&window, range);
            total += counts[entering].iter().sum::<i64>() - counts[leaving].iter().sum::<i64>();
            window = range.clone();
            total
        }))))
    }
}

/// Sums integers or decimals in a wider type, so only a final total can be out of range.
pub(super) struct ExactSum {
    pub output: DataType,
}

impl Reducer for ExactSum {
    fn start(&self, inputs: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        let wide = match self.output {
            DataType::Decimal128(_, scale) => DataType::Decimal256(76, scale),
            _ => DataType::Decimal128(38, 0),
        };
        self.merge(&[cast(&inputs[0], &wide)?], ranges)
    }

    fn merge(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        Ok(vec![match states[0].data_type() {
            DataType::Decimal256(..) => totals::<Decimal256Type>(&states[0], ranges),
            _ => totals::<Decimal128Type>(&states[0], ranges),
        }])
    }

    fn finish(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<ArrayRef> {
        let checked = CastOptions { safe: false, ..CastOptions::default() };
        cast_with_options(&self.merge(states, ranges)?[0], &self.output, &checked)
            .map_err(|_| exec_datafusion_err!("the sum overflows {}", type_name(&self.output)))
    }
}

/// Sums floats with their rounding errors alongside, so that the order of rows does not show.
pub(super) struct FloatSum {
    pub average: bool,
}

#[derive(Clone, Copy, Default)]
struct Total {
    sum: f64,
    error: f64,
    values: i64,
}

impl Total {
    /// Knuth's two-sum.
    fn add(self, other: Self) -> Self {
        let sum = self.sum + other.sum;
        let share = sum - self.sum;
        let lost = (self.sum - (sum - share)) + (other.sum - share);
        Self { sum, error: self.error + other.error + lost, values: self.values + other.values }
    }

    fn of_ranges(ranges: &Ranges, row: impl Fn(usize) -> Self) -> Vec<Self> {
        ranges.iter().map(|range| indices(range).map(&row).fold(Self::default(), Self::add)).collect()
    }

    fn of_states(states: &[ArrayRef], ranges: &Ranges) -> Vec<Self> {
        let [sums, errors] = [0, 1].map(|column| states[column].as_primitive::<Float64Type>().values());
        let values = states[2].as_primitive::<Int64Type>().values();
        Self::of_ranges(ranges, |row| Self { sum: sums[row], error: errors[row], values: values[row] })
    }

    fn columns(totals: &[Self]) -> Vec<ArrayRef> {
        vec![
            Arc::new(Float64Array::from_iter_values(totals.iter().map(|total| total.sum))),
            Arc::new(Float64Array::from_iter_values(totals.iter().map(|total| total.error))),
            Arc::new(Int64Array::from_iter_values(totals.iter().map(|total| total.values))),
        ]
    }
}

impl Reducer for FloatSum {
    fn start(&self, inputs: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        let input = cast(&inputs[0], &DataType::Float64)?;
        let input = input.as_primitive::<Float64Type>();
        Ok(Total::columns(&Total::of_ranges(ranges, |row| match input.is_valid(row) {
            true => Total { sum: input.value(row), error: 0.0, values: 1 },
            false => Total::default(),
        })))
    }

    fn merge(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        Ok(Total::columns(&Total::of_states(states, ranges)))
    }

    fn finish(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<ArrayRef> {
        let results = Total::of_states(states, ranges).into_iter().map(|total| {
            let sum = total.sum + total.error;
            if !sum.is_finite() {
                return exec_err!("the sum overflows DOUBLE, or one of its values is not a finite number");
            }
            Ok((total.values > 0).then(|| if self.average { sum / total.values as f64 } else { sum }))
        });
        Ok(Arc::new(results.collect::<Result<Float64Array>>()?))
    }
}
