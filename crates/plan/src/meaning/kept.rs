//! An aggregate that keeps its values, and hands them to a function in sorted order.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, UInt32Array, new_empty_array};
use datafusion::arrow::compute::{SortOptions, concat, partition, sort, take};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};

/// Gives one row. It gets no nulls.
type Finish = dyn Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync;

pub(super) struct Kept {
    /// Never empty.
    parts: Vec<ArrayRef>,
    order: SortOptions,
    distinct: bool,
    finish: Box<Finish>,
}

impl Kept {
    pub fn new(
        call: &AccumulatorArgs,
        descending: bool,
        finish: impl Fn(&ArrayRef) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self {
            parts: vec![new_empty_array(call.expr_fields[0].data_type())],
            order: SortOptions { descending, nulls_first: false },
            distinct: call.is_distinct,
            finish: Box::new(finish),
        }
    }

    pub fn state_fields(call: &StateFieldsArgs) -> Vec<FieldRef> {
        let values = DataType::new_list(call.input_fields[0].data_type().clone(), true);
        vec![Arc::new(Field::new(call.name, values, true))]
    }

    fn values(&mut self) -> Result<ArrayRef> {
        let values = concat(&self.parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        self.parts = vec![Arc::clone(&values)];
        Ok(values)
    }
}

impl std::fmt::Debug for Kept {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.debug_struct("Kept").finish_non_exhaustive()
    }
}

impl Accumulator for Kept {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.parts.push(Arc::clone(&values[0]));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.parts.extend(states[0].as_list::<i32>().iter().flatten());
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![SingleRowListArrayBuilder::new(self.values()?).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let sorted = sort(&self.values()?, Some(self.order))?;
        let mut present = sorted.slice(0, sorted.len() - sorted.logical_null_count());
        if self.distinct {
            let runs = partition(&[Arc::clone(&present)])?.ranges();
            present = take(
                &present,
                &UInt32Array::from_iter_values(runs.iter().map(|run| run.start as u32)),
                None,
            )?;
        }
        ScalarValue::try_from_array(&(self.finish)(&present)?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.parts.iter().map(|part| part.get_array_memory_size()).sum::<usize>()
    }
}
