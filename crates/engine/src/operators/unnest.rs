//! Gives a row for each item of an array. A null or empty array gives none.

use std::sync::Arc;

use datafusion::arrow::array::{Array, NullArray, UInt32Array};
use datafusion::arrow::compute::take;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::common::cast::as_list_array;

use super::operator::Operator;
use crate::rows::Rows;

pub(super) struct Unnest {
    pub column: usize,
    pub output: SchemaRef,
}

impl Operator for Unnest {
    fn prepare(&self, _input: usize, rows: &Rows) -> Result<Rows> {
        let lists = as_list_array(rows.batch.column(self.column))?;
        let offsets = lists.value_offsets();
        let filled = (0..rows.len()).filter(|&row| lists.is_valid(row));
        let items = filled
            .flat_map(|row| (offsets[row]..offsets[row + 1]).map(move |item| (row as u32, item as u32)));
        let (parents, items): (Vec<u32>, Vec<u32>) = items.unzip();
        // Repeating each array for each of its items would take quadratic space.
        let mut others = rows.batch.columns().to_vec();
        others[self.column] = Arc::new(NullArray::new(rows.len()));
        let repeated = Rows::of(others, rows.tags.clone())?.take(&parents.into())?;
        let mut columns = repeated.batch.columns().to_vec();
        columns[self.column] = take(lists.values(), &UInt32Array::from(items), None)?;
        Rows::new(&self.output, columns, repeated.tags)
    }
}
