//! A function of `Vec`s, as DataFusion sees it.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array, new_null_array};
use datafusion::arrow::compute::{concat, take_arrays};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, not_impl_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature};

use crate::function::Function;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Aggregate {
    pub function: Arc<Function>,
    pub signature: Signature,
}

impl AggregateUDFImpl for Aggregate {
    fn name(&self) -> &str {
        &self.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _arguments: &[DataType]) -> Result<DataType> {
        Ok(self.function.result_type())
    }

    fn accumulator(&self, _call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Collector::new(&self.function)))
    }

    fn groups_accumulator_supported(&self, _call: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _call: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Collector::new(&self.function)))
    }
}

/// Collects rows and calls the function once per group. It has no partial state, since the
/// engine keeps the rows themselves.
#[derive(Debug)]
struct Collector {
    function: Arc<Function>,
    batches: Vec<Vec<ArrayRef>>,
    rows: u32,
    /// The group and the position of each row that counts.
    members: Vec<(u32, u32)>,
    groups: usize,
}

impl Collector {
    fn new(function: &Arc<Function>) -> Self {
        Self { function: Arc::clone(function), batches: Vec::new(), rows: 0, members: Vec::new(), groups: 1 }
    }

    /// A row with a null where the function takes no `Option` is left out, so the Vecs stay aligned.
    fn add(&mut self, columns: &[ArrayRef], group_of: impl Fn(usize) -> Option<usize>) {
        let required = columns.iter().zip(&self.function.arguments).filter(|(_, kind)| !kind.optional);
        let nulls: Vec<_> = required.filter_map(|(column, _)| column.logical_nulls()).collect();
        self.members.reserve(columns[0].len());
        let complete = (0..columns[0].len()).filter(|&row| nulls.iter().all(|nulls| nulls.is_valid(row)));
        self.members.extend(complete.filter_map(|row| Some((group_of(row)? as u32, self.rows + row as u32))));
        self.rows += columns[0].len() as u32;
        self.batches.push(columns.to_vec());
    }

    fn results(&mut self) -> Result<ArrayRef> {
        if self.members.is_empty() {
            return Ok(new_null_array(&self.function.result_type(), self.groups));
        }
        let is_laid_out =
            self.members.len() == self.rows as usize && self.members.is_sorted_by_key(|(group, _)| *group);
        if !is_laid_out {
            self.members.sort();
        }
        let mut bounds = vec![0; self.groups + 1];
        for members in self.members.chunk_by(|one, next| one.0 == next.0) {
            bounds[members[0].0 as usize + 1] = members.len() as u32;
        }
        (0..self.groups).for_each(|group| bounds[group + 1] += bounds[group]);
        let joined = |column: usize| {
            concat(&self.batches.iter().map(|batch| batch[column].as_ref()).collect::<Vec<_>>())
        };
        let columns: Vec<ArrayRef> =
            (0..self.function.arguments.len()).map(joined).collect::<Result<_, _>>()?;
        if is_laid_out {
            return self.function.apply(&columns, self.groups, &bounds);
        }
        let order = UInt32Array::from_iter_values(self.members.iter().map(|&(_, row)| row));
        self.function.apply(&take_arrays(&columns, &order, None)?, self.groups, &bounds)
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.members[..])
            + self.batches.iter().flatten().map(|column| column.get_array_memory_size()).sum::<usize>()
    }

    fn no_partial_state<T>(&self) -> Result<T> {
        not_impl_err!("{}() needs all of a group's rows at once", self.function.name)
    }
}

impl Accumulator for Collector {
    fn update_batch(&mut self, columns: &[ArrayRef]) -> Result<()> {
        self.add(columns, |_| Some(0));
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.results()?, 0)
    }

    fn size(&self) -> usize {
        self.bytes()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.no_partial_state()
    }

    fn merge_batch(&mut self, _states: &[ArrayRef]) -> Result<()> {
        self.no_partial_state()
    }
}

impl GroupsAccumulator for Collector {
    fn update_batch(
        &mut self,
        columns: &[ArrayRef],
        groups: &[usize],
        keep: Option<&BooleanArray>,
        total: usize,
    ) -> Result<()> {
        self.groups = total;
        self.add(columns, |row| {
            keep.is_none_or(|keep| keep.is_valid(row) && keep.value(row)).then(|| groups[row])
        });
        Ok(())
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        if emit == EmitTo::All { self.results() } else { self.no_partial_state() }
    }

    fn size(&self) -> usize {
        self.bytes()
    }

    fn state(&mut self, _emit: EmitTo) -> Result<Vec<ArrayRef>> {
        self.no_partial_state()
    }

    fn merge_batch(&mut self, _states: &[ArrayRef], _groups: &[usize], _total: usize) -> Result<()> {
        self.no_partial_state()
    }

    fn convert_to_state(&self, _columns: &[ArrayRef], _keep: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        self.no_partial_state()
    }
}
