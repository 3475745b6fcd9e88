//! A pipeline's operators, run over rows one zone at a time.

use std::sync::Arc;

use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::Result;
use weir_plan::{NodeId, Op, Pipeline, Zone};

use crate::dead_letter::LostResult;
use crate::operators::{LookupTable, Operator};
use crate::rows::{Failure, Rows, isolate};
use crate::window::WindowOperator;

pub(crate) struct Program {
    pub pipeline: Pipeline,
    pub windows: Vec<WindowOperator>,
    pub lookups: Vec<Arc<LookupTable>>,
    operators: Vec<Operator>,
    /// By node: whether a sink or the gathered zone reads it.
    leaves_its_zone: Vec<bool>,
}

/// The rows of each node, where it has any.
pub(crate) type Outputs = Vec<Option<Rows>>;

/// A window by index, a shard, and inputs for that share of its state.
pub(crate) type Staged = (usize, usize, RecordBatch);

/// What a batch of records comes to before any window.
#[derive(Default)]
pub(crate) struct Routed {
    pub staged: Vec<Staged>,
    pub outputs: Vec<Outputs>,
    pub rejected: Vec<Failure>,
    /// Each record that has missed a window, and the end of the last one it missed.
    pub late: Vec<(usize, i64)>,
}

impl Program {
    pub fn new(pipeline: Pipeline, lookups: Vec<Arc<LookupTable>>) -> Result<Self> {
        let operators = (0..pipeline.nodes.len())
            .map(|id| Operator::new(&pipeline, id, &lookups))
            .collect::<Result<_>>()?;
        let windows = pipeline.windows().map(|(id, window)| {
            let node = &pipeline.nodes[id];
            WindowOperator::new(id, node, window, &pipeline.nodes[node.inputs[0]].schema)
        });
        let windows = windows.collect::<Result<_>>()?;
        let mut leaves_its_zone = vec![false; pipeline.nodes.len()];
        let gathered =
            pipeline.nodes.iter().filter(|node| node.zone == Zone::Gathered).map(|node| &node.inputs);
        for &id in gathered.chain(pipeline.sinks.iter().map(|sink| &sink.inputs)).flatten() {
            leaves_its_zone[id] = true;
        }
        Ok(Self { pipeline, windows, lookups, operators, leaves_its_zone })
    }

    /// A record that fails in any branch is rejected from all of them.
    pub fn route(&self, source: usize, rows: &Rows, times: &[i64], shards: usize) -> Routed {
        let (parts, failures) =
            isolate(rows.len(), |part| self.route_all(source, &rows.slice(part), times, shards));
        let rejected =
            failures.into_iter().map(|(row, reason)| (rows.tags.value(row) as usize, reason)).collect();
        let mut routed = Routed { rejected, ..Routed::default() };
        for part in parts {
            routed.staged.extend(part.staged);
            routed.outputs.extend(part.outputs);
            routed.late.extend(part.late);
        }
        routed.late.sort_unstable();
        routed.late.dedup_by_key(|(record, _)| *record);
        routed
    }

    fn route_all(&self, source: usize, rows: &Rows, times: &[i64], shards: usize) -> Result<Routed> {
        let mut outputs: Outputs = vec![None; self.operators.len()];
        for (id, node) in
            self.pipeline.nodes.iter().enumerate().filter(|(_, node)| node.zone == Zone::PerRecord)
        {
            outputs[id] = match node.op {
                Op::Source(index) => (index == source).then(|| rows.conform(&node.schema)).transpose()?,
                _ => self.run(id, &outputs, |_, rows| self.operators[id].map(node, rows))?,
            };
        }
        let mut routed = Routed::default();
        for (index, window) in self.windows.iter().enumerate() {
            let Some(rows) = &outputs[self.pipeline.nodes[window.node].inputs[0]] else { continue };
            let parts = window.split(&window.inputs(rows, times)?, shards)?;
            routed.staged.extend(parts.into_iter().map(|(shard, inputs)| (index, shard, inputs)));
            let closed_ns = window.closed_ns();
            let late = rows
                .tags
                .values()
                .iter()
                .map(|&record| record as usize)
                .filter(|&record| times[record] < closed_ns);
            routed.late.extend(late.map(|record| (record, closed_ns)));
        }
        routed.outputs.push(self.exported(outputs));
        Ok(routed)
    }

    /// Fills in the nodes of a zone after the windows, from the outputs already there.
    pub fn run_zone(&self, zone: Zone, mut outputs: Outputs, lost: &mut Vec<LostResult>) -> Result<Outputs> {
        for (id, node) in self.pipeline.nodes.iter().enumerate() {
            if let (Operator::Join(join), true) = (&self.operators[id], node.zone == zone) {
                let side = |input: NodeId| {
                    outputs[input].clone().unwrap_or_else(|| Rows::empty(&self.pipeline.nodes[input].schema))
                };
                outputs[id] = Some(join.apply(node, [&side(node.inputs[0]), &side(node.inputs[1])], lost)?)
                    .filter(|rows| !rows.is_empty());
            } else if node.zone == zone && !matches!(node.op, Op::Window(_)) {
                let apply = |input: NodeId, rows: &Rows| {
                    self.operators[id].apply(node, &self.pipeline.nodes[input], rows, lost)
                };
                outputs[id] = self.run(id, &outputs, apply)?;
            }
        }
        Ok(self.exported(outputs))
    }

    /// The rows of each node across `parts`, in their order.
    pub fn gather(&self, mut parts: Vec<Outputs>) -> Result<Outputs> {
        let gathered = self.pipeline.nodes.iter().enumerate().map(|(id, node)| {
            let rows: Vec<Rows> = parts.iter_mut().filter_map(|outputs| outputs[id].take()).collect();
            (!rows.is_empty()).then(|| Rows::concat(&node.schema, rows)).transpose()
        });
        gathered.collect()
    }

    fn run(
        &self,
        id: NodeId,
        outputs: &Outputs,
        mut apply: impl FnMut(NodeId, &Rows) -> Result<Rows>,
    ) -> Result<Option<Rows>> {
        let node = &self.pipeline.nodes[id];
        let inputs = node.inputs.iter().filter_map(|&input| Some((input, outputs[input].as_ref()?)));
        let mut parts = inputs.map(|(input, rows)| apply(input, rows)).collect::<Result<Vec<_>>>()?;
        parts.retain(|part| !part.is_empty());
        (!parts.is_empty()).then(|| Rows::concat(&node.schema, parts)).transpose()
    }

    fn exported(&self, outputs: Outputs) -> Outputs {
        outputs
            .into_iter()
            .zip(&self.leaves_its_zone)
            .map(|(rows, &leaves)| rows.filter(|_| leaves))
            .collect()
    }
}
