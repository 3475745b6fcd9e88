//! `count`, `sum` and `avg`. Exact sums add and subtract panes as the window slides.

use std::marker::PhantomData;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, ArrowPrimitiveType, AsArray, Int64Array, PrimitiveArray,
};
use datafusion::arrow::compute::{CastOptions, cast, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, Int64Type};
use datafusion::common::{Result, exec_datafusion_err};
use weir_plan::meaning::{ExactTotal, FloatTotal, Goal, Tally};
use weir_plan::type_name;

use super::reducer::{Ranges, Reducer, Summary, indices, moved};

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

    fn summary(&self) -> Summary<'_> {
        Summary::ExactSum
    }
}

/// Sums integers or decimals in a wider type, so only a final total can be out of range.
struct ExactSum {
    output: DataType,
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

    fn summary(&self) -> Summary<'_> {
        Summary::ExactSum
    }
}

/// Keeps a [`Tally`] for each pane and key.
struct Totals<T> {
    total: Total,
    tally: PhantomData<T>,
}

/// A call of `sum` or `avg`.
#[derive(Clone)]
pub(super) struct Total {
    pub goal: Goal,
    pub input: DataType,
}

impl Total {
    pub fn reducer(&self, output: DataType) -> Box<dyn Reducer> {
        let total = self.clone();
        match (self.goal, &self.input) {
            (Goal::Sum, DataType::Int64 | DataType::UInt64 | DataType::Decimal128(..)) => {
                Box::new(ExactSum { output })
            }
            (_, DataType::Float64) => Box::new(Totals::<FloatTotal> { total, tally: PhantomData }),
            _ => Box::new(Totals::<ExactTotal> { total, tally: PhantomData }),
        }
    }
}

fn of_ranges<T: Tally>(ranges: &Ranges, row: impl Fn(usize) -> T) -> Vec<T> {
    ranges.iter().map(|range| indices(range).map(&row).fold(T::default(), T::add)).collect()
}

impl<T: Tally> Reducer for Totals<T> {
    fn start(&self, inputs: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        let each = T::of_values(&inputs[0])?;
        Ok(T::columns(&of_ranges(ranges, |row| each[row])))
    }

    fn merge(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        Ok(T::columns(&of_ranges(ranges, T::reader(states))))
    }

    fn finish(&self, states: &[ArrayRef], ranges: &Ranges) -> Result<ArrayRef> {
        T::finish(&of_ranges(ranges, T::reader(states)), self.total.goal, &self.total.input)
    }

    fn summary(&self) -> Summary<'_> {
        if self.total.input == DataType::Float64 { Summary::FloatSum } else { Summary::ExactSum }
    }
}
