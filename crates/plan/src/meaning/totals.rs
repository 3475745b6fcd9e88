//! `sum` and `avg` for DataFusion's operators: `OVER`, and batch queries.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};

use super::kept::Kept;
use super::tally::{self, ExactTotal, FloatTotal, Goal, Tally};

pub(super) fn aggregates() -> [AggregateUDF; 2] {
    let total =
        |goal, aliases| Total { goal, aliases, signature: Signature::user_defined(Volatility::Immutable) };
    [total(Goal::Sum, Vec::new()).into(), total(Goal::Average, vec!["mean".to_owned()]).into()]
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Total {
    goal: Goal,
    aliases: Vec<String>,
    signature: Signature,
}

impl Goal {
    /// None for any function but `sum` and `avg`.
    pub fn of(function: &AggregateUDF) -> Option<Self> {
        function.inner().downcast_ref::<Total>().map(|total| total.goal)
    }
}

impl Total {
    fn totals<T: Tally>(&self, call: &AccumulatorArgs) -> Totals<T> {
        Totals { goal: self.goal, input: call.expr_fields[0].data_type().clone(), totals: Vec::new() }
    }

    fn queue(&self, call: &AccumulatorArgs, slides: bool) -> Box<dyn Accumulator> {
        let goal = self.goal;
        match call.expr_fields[0].data_type() {
            _ if call.is_distinct => {
                Box::new(Kept::new(call, false, move |values| tally::of_all(values, goal)))
            }
            DataType::Float64 => Box::new(Queue::<FloatTotal>::new(self.totals(call), slides)),
            _ => Box::new(Queue::<ExactTotal>::new(self.totals(call), slides)),
        }
    }
}

impl AggregateUDFImpl for Total {
    fn name(&self) -> &str {
        self.goal.name()
    }

    fn aliases(&self) -> &[String] {
        &self.aliases
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn coerce_types(&self, arguments: &[DataType]) -> Result<Vec<DataType>> {
        let [value] = arguments else { return plan_err!("{}() takes one argument", self.name()) };
        Ok(vec![self.goal.input_type(value)?])
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        self.goal.result_type(&arguments[0])
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let columns = match call.input_fields[0].data_type() {
            _ if call.is_distinct => return Ok(Kept::state_fields(&call)),
            DataType::Float64 => FloatTotal::columns(&[]),
            _ => ExactTotal::columns(&[]),
        };
        let field = |(index, column): (usize, &ArrayRef)| {
            Arc::new(Field::new(format!("{}[{index}]", call.name), column.data_type().clone(), true))
        };
        Ok(columns.iter().enumerate().map(field).collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.queue(&call, false))
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.queue(&call, true))
    }

    fn groups_accumulator_supported(&self, call: AccumulatorArgs) -> bool {
        !call.is_distinct
    }

    fn create_groups_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match call.expr_fields[0].data_type() {
            DataType::Float64 => Box::new(self.totals::<FloatTotal>(&call)),
            _ => Box::new(self.totals::<ExactTotal>(&call)),
        })
    }
}

/// A total for each group.
#[derive(Debug)]
struct Totals<T> {
    goal: Goal,
    input: DataType,
    totals: Vec<T>,
}

impl<T: Tally> Totals<T> {
    fn selected(values: &[ArrayRef], keep: Option<&BooleanArray>) -> Result<Vec<T>> {
        let mut each = T::of_values(&values[0])?;
        for (total, keep) in each.iter_mut().zip(keep.into_iter().flatten()) {
            if keep != Some(true) {
                *total = T::default();
            }
        }
        Ok(each)
    }

    fn add(&mut self, rows: impl IntoIterator<Item = T>, groups: &[usize], count: usize) {
        self.totals.resize(count, T::default());
        for (row, &group) in rows.into_iter().zip(groups) {
            self.totals[group] = self.totals[group].add(row);
        }
    }
}

impl<T: Tally> GroupsAccumulator for Totals<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        keep: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.add(Self::selected(values, keep)?, groups, count);
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.add((0..groups.len()).map(T::reader(states)), groups, count);
        Ok(())
    }

    fn evaluate(&mut self, which: EmitTo) -> Result<ArrayRef> {
        T::finish(&which.take_needed(&mut self.totals), self.goal, &self.input)
    }

    fn state(&mut self, which: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(T::columns(&which.take_needed(&mut self.totals)))
    }

    fn convert_to_state(&self, values: &[ArrayRef], keep: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        Ok(T::columns(&Self::selected(values, keep)?))
    }

    fn size(&self) -> usize {
        self.totals.capacity() * size_of::<T>()
    }
}

/// The total of a frame, from two stacks. Nothing is subtracted, so a large float that has left
/// the frame leaves no trace.
#[derive(Debug)]
struct Queue<T> {
    /// Holds the newer rows, oldest first, if any can leave.
    newer: Totals<T>,
    newer_total: T,
    /// For each older row, oldest last: its total with the older rows that follow it.
    older: Vec<T>,
    slides: bool,
}

impl<T: Tally> Queue<T> {
    fn new(newer: Totals<T>, slides: bool) -> Self {
        Self { newer, newer_total: T::default(), older: Vec::new(), slides }
    }

    fn total(&self) -> T {
        self.older.last().map_or(self.newer_total, |older| older.add(self.newer_total))
    }
}

impl<T: Tally> Accumulator for Queue<T> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let rows = T::of_values(&values[0])?;
        self.newer_total = rows.iter().copied().fold(self.newer_total, T::add);
        if self.slides {
            self.newer.totals.extend(rows);
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        self.slides
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in 0..values[0].len() {
            if self.older.is_empty() {
                let mut total = T::default();
                for row in self.newer.totals.drain(..).rev() {
                    total = row.add(total);
                    self.older.push(total);
                }
                self.newer_total = T::default();
            }
            self.older.pop();
        }
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let rows = (0..states[0].len()).map(T::reader(states));
        self.newer_total = rows.fold(self.newer_total, T::add);
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        T::columns(&[self.total()]).iter().map(|column| ScalarValue::try_from_array(column, 0)).collect()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&T::finish(&[self.total()], self.newer.goal, &self.newer.input)?, 0)
    }

    fn size(&self) -> usize {
        size_of_val(self) + self.newer.size() + self.older.capacity() * size_of::<T>()
    }
}
