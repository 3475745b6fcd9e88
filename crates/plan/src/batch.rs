//! The part of a query that needs all of its input, such as `ORDER BY` or an aggregate without a window.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Result, TableReference};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::builder::LogicalTableSource;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};

use crate::dataflow::{NodeId, Sink};
use crate::expr;
use crate::meaning::with_columns;
use crate::planner::Planner;
use crate::table::{Column, Table};
use crate::types::column_type;
use crate::windows::window_call;

/// A plan for DataFusion, which reads the sinks of a pipeline as tables.
pub struct Batch(LogicalPlan);

impl Batch {
    /// Gives `planner` a sink for each largest part of `plan` that is a stream.
    pub(crate) fn split(plan: LogicalPlan, planner: &mut Planner, sink_prefix: &str) -> Result<Self> {
        let rest = plan.transform_down_with_subqueries(|part| match planner.graph.lower(&part) {
            Ok(node) => {
                let sink = format!("{sink_prefix}, part {}", planner.sinks.len() + 1);
                Ok(Transformed::new(collected(&part, node, planner, &sink)?, true, TreeNodeRecursion::Jump))
            }
            Err(refusal) if is_only_for_streams(&part)? => Err(refusal),
            Err(_) => Ok(Transformed::no(part)),
        })?;
        let printed = with_columns(Arc::new(rest.data), |_, column| {
            let data_type = column_type(&column.data_type);
            column.fitted(&data_type)
        })?;
        Ok(Self(Arc::unwrap_or_clone(printed)))
    }

    /// The plan to run, given the rows of each sink by its name.
    pub fn over(self, sinks: &BTreeMap<String, RecordBatch>) -> Result<LogicalPlan> {
        let filled = self.0.transform_up_with_subqueries(|part| match part {
            LogicalPlan::TableScan(mut scan) if let Some(rows) = sinks.get(scan.table_name.table()) => {
                scan.source =
                    provider_as_source(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows.clone()]])?));
                Ok(Transformed::yes(LogicalPlan::TableScan(scan)))
            }
            other => other.recompute_schema().map(Transformed::yes),
        });
        Ok(filled?.data)
    }
}

/// Adds the sink, and returns a plan that reads it under the names that `part` gives.
fn collected(part: &LogicalPlan, node: NodeId, planner: &mut Planner, sink: &str) -> Result<LogicalPlan> {
    let (stream, place) = (&planner.graph.nodes[node], planner.graph.current.1);
    let columns = stream
        .schema
        .fields()
        .iter()
        .map(|field| Column::plain(field.name(), field.data_type().clone(), place));
    let table = Table::unconnected(sink, columns.collect(), place);
    let names = part.schema().iter().enumerate();
    let names = names.map(|(position, (owner, field))| {
        expr::column(position).alias_qualified(owner.cloned(), field.name())
    });
    let source = Arc::new(LogicalTableSource::new(table.schema()));
    planner.sinks.push(Sink::new(table, node));
    LogicalPlanBuilder::scan(TableReference::bare(sink), source, None)?.project(names)?.build()
}

/// Whether the node itself reads a declared table or groups by a window.
fn is_only_for_streams(part: &LogicalPlan) -> Result<bool> {
    if let LogicalPlan::TableScan(scan) = part {
        return Ok(scan.source.is::<LogicalTableSource>());
    }
    for expr in part.expressions() {
        if expr.exists(|node| Ok(window_call(node).is_some()))? {
            return Ok(true);
        }
    }
    Ok(false)
}
