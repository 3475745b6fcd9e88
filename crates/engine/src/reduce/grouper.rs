//! A `GROUP BY`: its keys and aggregates, applied to whole batches.
//!
//! Input and state batches both start with a bucket (a pane, or the end of a window) and the keys.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, Int64Array, NullArray, StructArray, TimestampNanosecondArray, UInt32Array,
    new_empty_array,
};
use datafusion::arrow::compute::{filter, prep_null_mask_filter, take, take_arrays};
use datafusion::arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;
use weir_plan::{Grouping, Hop, Node, expr, window_fields};

use super::choose::{Input, choose, time_bounds};
use super::format_1::Former;
use super::sum::Total;
use super::{Ranges, Reducer, indices, take_states};
use crate::dead_letter::LostResult;
use crate::groups::{Arrangement, Groups};
use crate::rows::{Rows, isolate};

pub(crate) struct Grouper {
    node: Node,
    hop: Hop,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    /// What the aggregates read, each computed once.
    operands: Vec<Operand>,
    aggregates: Vec<Aggregate>,
}

struct Operand {
    /// None for the event time.
    value: Option<Arc<dyn PhysicalExpr>>,
    /// The operand that selects the rows on which this one is evaluated.
    guard: Option<usize>,
}

struct Aggregate {
    reducer: Box<dyn Reducer>,
    operands: Vec<usize>,
    keep: Option<usize>,
    /// Its columns among the states.
    states: Range<usize>,
    total: Option<Total>,
}

/// Groups that are ready to be finished, one entry of `ends`, `key_rows` and `ranges` each.
pub(crate) struct Finishing<'a> {
    pub ends: Int64Array,
    /// The starts and ends of sessions, which `ends` then only puts in order.
    pub sessions: Option<[Int64Array; 2]>,
    pub keys: &'a [ArrayRef],
    pub key_rows: UInt32Array,
    pub states: &'a [ArrayRef],
    pub ranges: &'a Ranges,
}

impl Grouper {
    /// With `tracks_time`, the last two columns of state are a group's first and last event time.
    pub fn new(
        node: &Node,
        hop: Hop,
        grouping: &Grouping,
        input: &SchemaRef,
        tracks_time: bool,
    ) -> Result<Self> {
        let keys = grouping.keys.iter().map(|key| expr::compile(key, input)).collect::<Result<_>>()?;
        let mut wanted: Vec<(Input, Option<usize>)> = Vec::new();
        let mut operand = |operand| {
            wanted.iter().position(|known| *known == operand).unwrap_or_else(|| {
                wanted.push(operand);
                wanted.len() - 1
            })
        };
        let mut aggregates = Vec::new();
        let choices: Vec<_> =
            grouping.aggregates.iter().map(|call| choose(call, input)).collect::<Result<_>>()?;
        for choice in choices.into_iter().chain(time_bounds().into_iter().filter(|_| tracks_time)) {
            let keep = choice.keep.map(|keep| operand((Input::from(&keep), None)));
            let operands = choice.inputs.into_iter().map(|input| operand((input, keep))).collect();
            aggregates.push(Aggregate {
                reducer: choice.reducer,
                operands,
                keep,
                states: 0..0,
                total: choice.total,
            });
        }
        let operands = wanted.into_iter().map(|(value, guard)| match value {
            Input::Expr(value) => Ok(Operand { value: Some(expr::compile(&value, input)?), guard }),
            Input::Time => Ok(Operand { value: None, guard }),
        });
        let mut grouper =
            Self { node: node.clone(), hop, keys, operands: operands.collect::<Result<_>>()?, aggregates };
        let empty = Rows::empty(input);
        let inputs = grouper.inputs(&empty.batch, empty.tags.clone(), &empty.tags)?;
        let operands = &inputs.columns()[grouper.first_state()..];
        let mut columns = 0;
        for aggregate in &mut grouper.aggregates {
            let count = aggregate.start(operands, &[])?.len();
            aggregate.states = columns..columns + count;
            columns += count;
        }
        Ok(grouper)
    }

    /// The position of the first column after the bucket and the keys.
    pub fn first_state(&self) -> usize {
        1 + self.keys.len()
    }

    /// Evaluates everything that can fail for a single row.
    pub fn inputs(
        &self,
        batch: &RecordBatch,
        buckets: Int64Array,
        times: &Int64Array,
    ) -> Result<RecordBatch> {
        let rows = batch.num_rows();
        let mut columns: Vec<ArrayRef> = vec![Arc::new(buckets)];
        let evaluate = |expr: &Arc<dyn PhysicalExpr>| match rows {
            // Some of DataFusion's functions panic when they are given no rows.
            0 => Ok(new_empty_array(&expr.data_type(batch.schema_ref())?)),
            _ => expr.evaluate(batch)?.into_array(rows),
        };
        for key in &self.keys {
            columns.push(evaluate(key)?);
        }
        for Operand { value, guard } in &self.operands {
            columns.push(match (value, guard) {
                (None, _) => Arc::new(times.clone()),
                (Some(value), Some(guard)) if rows > 0 => {
                    let selected = columns[self.first_state() + guard].as_boolean();
                    let selected = if selected.null_count() > 0 {
                        prep_null_mask_filter(selected)
                    } else {
                        selected.clone()
                    };
                    value.evaluate_selection(batch, &selected)?.into_array(rows)?
                }
                (Some(value), _) => evaluate(value)?,
            });
        }
        positional(columns)
    }

    /// One row of state per bucket and key of `inputs`, in bucket order.
    pub fn start(&self, inputs: &RecordBatch) -> Result<RecordBatch> {
        self.reduce(inputs, Aggregate::start)
    }

    /// One row of state per bucket and key of `states`, in bucket order.
    pub fn merge(&self, states: &RecordBatch) -> Result<RecordBatch> {
        self.reduce(states, |aggregate, states, ranges| {
            aggregate.reducer.merge(&states[aggregate.states.clone()], ranges)
        })
    }

    /// State from a checkpoint of format 1, laid out as `schema`.
    pub fn upgrade(&self, states: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
        let (identity, wanted) = schema.fields().split_at(self.first_state());
        let mut former = Former::new(states);
        let mut columns = former.converted(identity)?;
        for Aggregate { reducer, states, total, .. } in &self.aggregates {
            columns.extend(match total {
                Some(total) => former.total(total, reducer.as_ref())?,
                None => former.converted(&wanted[states.clone()])?,
            });
        }
        // Keys that differed as floats may now be equal.
        self.merge(&RecordBatch::try_new(Arc::clone(schema), columns)?)
    }

    fn reduce(
        &self,
        batch: &RecordBatch,
        step: impl Fn(&Aggregate, &[ArrayRef], &Ranges) -> Result<Vec<ArrayRef>>,
    ) -> Result<RecordBatch> {
        let (identity, rest) = batch.columns().split_at(self.first_state());
        let buckets = identity[0].as_primitive::<Int64Type>().values();
        let one_bucket = buckets.iter().all(|bucket| *bucket == buckets[0]);
        let mut groups = Groups::of(&identity[usize::from(one_bucket)..], batch.num_rows())?;
        groups.sort_by_row(|row| buckets[row]);
        let Arrangement { order, ranges } = groups.arrange();
        let rest = take_states(rest, &UInt32Array::from(order))?;
        let mut columns = take_arrays(identity, &UInt32Array::from(groups.firsts), None)?;
        for aggregate in &self.aggregates {
            columns.extend(step(aggregate, &rest, &ranges)?);
        }
        positional(columns)
    }

    /// The operator's output. A group whose aggregate fails is left out and added to `lost`.
    pub fn finish(&self, groups: &Finishing, lost: &mut Vec<LostResult>) -> Result<Rows> {
        let (parts, failures) = isolate(groups.ranges.len(), |part| {
            let (ends, key_rows) =
                (groups.ends.slice(part.start, part.len()), groups.key_rows.slice(part.start, part.len()));
            let is_read = |column: usize| !self.node.schema.field(column).data_type().is_null();
            let mut columns = vec![self.windows(groups, &part)];
            for key in groups.keys {
                columns.push(match is_read(columns.len()) {
                    true => take(key, &key_rows, None)?,
                    false => Arc::new(NullArray::new(ends.len())),
                });
            }
            for aggregate in &self.aggregates[..self.node.names.len() - self.first_state()] {
                columns.push(match is_read(columns.len()) {
                    true => aggregate
                        .reducer
                        .finish(&groups.states[aggregate.states.clone()], &groups.ranges[part.clone()])?,
                    false => Arc::new(NullArray::new(ends.len())),
                });
            }
            Rows::new(&self.node.schema, columns, ends)
        });
        for (group, reason) in failures {
            let keys = groups.keys.iter().map(|key| key.slice(groups.key_rows.value(group) as usize, 1));
            let row: Vec<ArrayRef> =
                [self.windows(groups, &(group..group + 1))].into_iter().chain(keys).collect();
            lost.push(LostResult::new(&self.node.view, reason, &self.node.names, &row, 0));
        }
        Rows::concat(&self.node.schema, parts)
    }

    fn windows(&self, groups: &Finishing, part: &Range<usize>) -> ArrayRef {
        let slice = |times: &Int64Array| times.slice(part.start, part.len());
        let edges = match &groups.sessions {
            Some(edges) => edges.each_ref().map(slice),
            None => [slice(&groups.ends).unary(|end| end - self.hop.width_ns), slice(&groups.ends)],
        };
        let edges = edges
            .map(|times| Arc::new(TimestampNanosecondArray::new(times.values().clone(), None)) as ArrayRef);
        Arc::new(StructArray::new(window_fields(), edges.to_vec(), None))
    }
}

impl Aggregate {
    fn start(&self, operands: &[ArrayRef], ranges: &Ranges) -> Result<Vec<ArrayRef>> {
        let mut inputs: Vec<ArrayRef> =
            self.operands.iter().map(|&operand| Arc::clone(&operands[operand])).collect();
        let mut ranges = Cow::Borrowed(ranges);
        if let Some(keep) = self.keep.map(|keep| operands[keep].as_boolean())
            && keep.true_count() < keep.len()
        {
            inputs = inputs.iter().map(|input| filter(input, keep)).collect::<Result<_, _>>()?;
            let mut end = 0;
            for range in ranges.to_mut() {
                let kept = indices(range).filter(|&row| keep.is_valid(row) && keep.value(row)).count() as u32;
                *range = end..end + kept;
                end += kept;
            }
        }
        self.reducer.start(&inputs, &ranges)
    }
}

fn positional(columns: Vec<ArrayRef>) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new(expr::schema(columns.iter().map(|column| column.data_type())), columns)?)
}
