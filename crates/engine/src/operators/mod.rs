//! The operators that keep no state, compiled from a plan's nodes.

mod over;

use std::sync::Arc;

use datafusion::arrow::array::UInt32Array;
use datafusion::arrow::compute::concat_batches;
use datafusion::common::cast::{as_boolean_array, as_int64_array};
use datafusion::common::{Result, internal_err};
use datafusion::physical_expr::PhysicalExpr;
use weir_plan::{Node, NodeId, Op, Pipeline, Timing, expr};

use crate::dead_letter::LostResult;
use crate::reduce::{Finishing, Grouper, one_each};
use crate::rows::{Rows, isolate};
use over::Over;

pub(crate) enum Operator {
    /// A source or a window: its rows come from outside the graph.
    Entry,
    Project(Vec<Arc<dyn PhysicalExpr>>),
    Filter(Arc<dyn PhysicalExpr>),
    Union,
    Regroup(Box<Grouper>),
    Over(Over),
}

impl Operator {
    pub fn new(pipeline: &Pipeline, id: NodeId) -> Result<Self> {
        let node = &pipeline.nodes[id];
        let input = || &pipeline.nodes[node.inputs[0]].schema;
        Ok(match (&node.op, node.timing) {
            (Op::Source(_) | Op::Window(_), _) => Self::Entry,
            (Op::Project(exprs), _) => {
                Self::Project(exprs.iter().map(|expr| expr::compile(expr, input())).collect::<Result<_>>()?)
            }
            (Op::Filter(predicate), _) => Self::Filter(expr::compile(predicate, input())?),
            (Op::Union, _) => Self::Union,
            (Op::Regroup(grouping), Timing::Windowed(hop)) => {
                Self::Regroup(Box::new(Grouper::new(node, hop, grouping, input())?))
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
                    &Finishing { ends, keys, key_rows, states, ranges: &one_each(state.num_rows()) },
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
