//! The operators that keep no state, compiled from a plan's nodes.

mod join;
mod lookup;
mod over;

use std::sync::Arc;

use datafusion::arrow::array::{Array, NullArray, UInt32Array};
use datafusion::arrow::compute::{concat_batches, take};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::cast::{as_boolean_array, as_int64_array, as_list_array};
use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::PhysicalExpr;
use weir_plan::{Node, NodeId, Op, Pipeline, Timing, expr};

use crate::dead_letter::LostResult;
use crate::reduce::{Finishing, Grouper, one_each};
use crate::rows::{Rows, isolate};
use join::Join;
use lookup::LookupJoin;
pub(crate) use lookup::LookupTable;
use over::Over;

pub(crate) enum Operator {
    /// A source or a window: its rows come from outside the graph.
    Entry,
    Project(Vec<Arc<dyn PhysicalExpr>>),
    Filter(Arc<dyn PhysicalExpr>),
    Union,
    Unnest(usize),
    Lookup(LookupJoin),
    Join(Join),
    Regroup(Box<Grouper>),
    Over(Over),
}

impl Operator {
    pub fn new(pipeline: &Pipeline, id: NodeId, lookups: &[Arc<LookupTable>]) -> Result<Self> {
        let node = &pipeline.nodes[id];
        let input = || &pipeline.nodes[node.inputs[0]].schema;
        Ok(match (&node.op, node.timing) {
            (Op::Source(_) | Op::Window(_), _) => Self::Entry,
            (Op::Project(exprs), _) => {
                Self::Project(exprs.iter().map(|expr| expr::compile(expr, input())).collect::<Result<_>>()?)
            }
            (Op::Filter(predicate), _) => Self::Filter(expr::compile(predicate, input())?),
            (Op::Union, _) => Self::Union,
            (Op::Unnest(column), _) => Self::Unnest(*column),
            (Op::Lookup(lookup), _) => Self::Lookup(LookupJoin {
                table: Arc::clone(&lookups[lookup.table]),
                key: expr::compile(&lookup.key, input())?,
                keeps_unmatched: lookup.keeps_unmatched,
            }),
            (Op::Join(join), _) => {
                Self::Join(Join::new(join, [input(), &pipeline.nodes[node.inputs[1]].schema])?)
            }
            (Op::Regroup(grouping), Timing::Windowed(hop)) => {
                Self::Regroup(Box::new(Grouper::new(node, hop, grouping, input(), false)?))
            }
            (Op::Regroup(_), _) => return internal_err!("a regrouping outside a window"),
            (Op::Over(function), _) => Self::Over(Over::new(function, input())?),
        })
    }

    /// For an operator that treats each row by itself. One failing row fails the call.
    pub fn map(&self, node: &Node, rows: &Rows) -> Result<Rows> {
        let evaluate = |expr: &Arc<dyn PhysicalExpr>| expr.evaluate(&rows.batch)?.into_array(rows.len());
        match self {
            Self::Project(exprs) => Rows::new(
                &node.schema,
                exprs.iter().map(evaluate).collect::<Result<Vec<_>>>()?,
                rows.tags.clone(),
            ),
            Self::Filter(predicate) => {
                rows.conform(&node.schema)?.filter(as_boolean_array(&evaluate(predicate)?)?)
            }
            Self::Union => rows.conform(&node.schema),
            Self::Unnest(column) => unnest(rows, *column, &node.schema),
            Self::Lookup(lookup) => lookup.apply(rows, &node.schema),
            _ => internal_err!("this operator does not map rows"),
        }
    }

    /// For rows of closed windows, which come from `input`. Those that fail are added to `lost`.
    pub fn apply(&self, node: &Node, input: &Node, rows: &Rows, lost: &mut Vec<LostResult>) -> Result<Rows> {
        let describe = |rows: &Rows, row, reason| {
            LostResult::new(&node.view, reason, &input.names, rows.batch.columns(), row)
        };
        match self {
            Self::Regroup(grouper) => {
                let (parts, failures) = isolate(rows.len(), |part| {
                    let part = rows.slice(part);
                    grouper.inputs(&part.batch, part.tags.clone(), &part.tags)
                });
                lost.extend(failures.into_iter().map(|(row, reason)| describe(rows, row, reason)));
                let Some(first) = parts.first() else { return Ok(Rows::empty(&node.schema)) };
                let state = grouper.start(&concat_batches(first.schema_ref(), &parts)?)?;
                let (keys, states) = state.columns()[1..].split_at(grouper.first_state() - 1);
                let key_rows = UInt32Array::from_iter_values(0..state.num_rows() as u32);
                let ends = as_int64_array(state.column(0))?.clone();
                grouper.finish(
                    &Finishing {
                        ends,
                        sessions: None,
                        keys,
                        key_rows,
                        states,
                        ranges: &one_each(state.num_rows()),
                    },
                    lost,
                )
            }
            Self::Over(over) => {
                let (parts, failures) = isolate(rows.len(), |part| {
                    over.check(&rows.slice(part.clone())).map(|()| rows.slice(part))
                });
                lost.extend(failures.into_iter().map(|(row, reason)| describe(rows, row, reason)));
                over.apply(&Rows::concat(&input.schema, parts)?, &node.schema, |part, reason| {
                    lost.extend((0..part.len()).map(|row| describe(part, row, reason.clone())));
                })
            }
            _ => {
                let (parts, failures) = isolate(rows.len(), |part| self.map(node, &rows.slice(part)));
                lost.extend(failures.into_iter().map(|(row, reason)| describe(rows, row, reason)));
                Rows::concat(&node.schema, parts)
            }
        }
    }
}

/// A null or empty array gives no row.
fn unnest(rows: &Rows, column: usize, output: &SchemaRef) -> Result<Rows> {
    let lists = as_list_array(rows.batch.column(column))?;
    let offsets = lists.value_offsets();
    let items = (0..rows.len()).filter(|&row| lists.is_valid(row));
    let items =
        items.flat_map(|row| (offsets[row]..offsets[row + 1]).map(move |item| (row as u32, item as u32)));
    let (parents, items): (Vec<u32>, Vec<u32>) = items.unzip();
    // Repeating each array for each of its items would take quadratic space.
    let mut columns = rows.batch.columns().to_vec();
    columns[column] = Arc::new(NullArray::new(rows.len()));
    let others = Rows::new(
        &expr::schema(columns.iter().map(|column| column.data_type())),
        columns.clone(),
        rows.tags.clone(),
    )?;
    let repeated = others.take(&parents.into())?;
    let mut columns = repeated.batch.columns().to_vec();
    columns[column] = take(lists.values(), &UInt32Array::from(items), None)?;
    Rows::new(output, columns, repeated.tags)
}
