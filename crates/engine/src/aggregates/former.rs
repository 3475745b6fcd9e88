//! Reads window state of checkpoint format 1, in which much that is exact was a float.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Decimal256Array, Int64Array};
use datafusion::arrow::compute::kernels::{cmp, numeric};
use datafusion::arrow::compute::nullif;
use datafusion::arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, Decimal256Type};
use datafusion::common::{Result, exec_datafusion_err};
use weir_plan::meaning::{Digits, Fraction, Goal, convert};

use super::gather::unpack;
use super::reducer::{Reducer, one_each};
use super::sum::Total;

/// The columns that have not been read yet.
pub(super) struct Former<'a>(&'a [ArrayRef]);

impl<'a> Former<'a> {
    pub fn new(columns: &'a [ArrayRef]) -> Self {
        Self(columns)
    }

    fn take(&mut self, count: usize) -> Result<&'a [ArrayRef]> {
        self.0.split_off(..count).ok_or_else(|| exec_datafusion_err!("the saved state has too few columns"))
    }

    /// Columns that have kept their meaning, if not their type.
    pub fn converted(&mut self, wanted: &[DataType]) -> Result<Vec<ArrayRef>> {
        let columns = self.take(wanted.len())?.iter().zip(wanted);
        columns.map(|(column, data_type)| convert(column, data_type, Fraction::Round)).collect()
    }

    /// A `sum` or `avg` was a list of its values, an exact sum, or a float with its error and count.
    pub fn total(&mut self, total: &Total, reducer: &dyn Reducer) -> Result<Vec<ArrayRef>> {
        let first = &self.take(1)?[0];
        let rows = one_each(first.len());
        let roomy = match Digits::of(&total.input) {
            Some(digits) => DataType::Decimal256(DECIMAL256_MAX_PRECISION, digits.places as i8),
            None => total.input.clone(),
        };
        let as_input = |values: &ArrayRef| convert(values, &roomy, Fraction::Round);
        match first.data_type() {
            DataType::List(_) => {
                let (columns, ranges) = unpack(first, &rows);
                reducer.start(&[as_input(&columns[columns.len() - 1])?], &ranges)
            }
            DataType::Float64 => {
                let rest = self.take(2)?;
                if total.input == DataType::Float64 {
                    return Ok([&[Arc::clone(first)], rest].concat());
                }
                let (sums, counts) = (as_input(&numeric::add(first, &rest[0])?)?, &rest[1]);
                match total.goal {
                    Goal::Sum => {
                        reducer.start(&[nullif(&sums, &cmp::eq(counts, &Int64Array::new_scalar(0))?)?], &rows)
                    }
                    Goal::Average => Ok(vec![without_point(&sums), Arc::clone(counts)]),
                }
            }
            _ => reducer.start(&[as_input(first)?], &rows),
        }
    }
}

fn without_point(sums: &ArrayRef) -> ArrayRef {
    let sums: Decimal256Array = sums.as_primitive::<Decimal256Type>().clone();
    Arc::new(sums.with_data_type(DataType::Decimal256(DECIMAL256_MAX_PRECISION, 0)))
}
