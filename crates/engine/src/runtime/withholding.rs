//! Keeps results from the sinks that a rebuild could not find all rows for.

use std::collections::BTreeMap;

use weir_plan::{Op, Pipeline, Retractions};

use super::graph::{Graph, StageKind};
use crate::time::END;

impl Graph {
    /// Takes, by stage, the latest time that rows missing from its input can have had. Returns, by view,
    /// up to when its results are withheld.
    ///
    /// They are dropped only after the last operator with state, so that none sees half of a change.
    pub fn withhold(&mut self, pipeline: &Pipeline, missing: &[Option<i64>]) -> BTreeMap<String, i64> {
        let mut feeds_state = vec![false; self.vertices.len()];
        for (id, vertex) in self.vertices.iter().enumerate().rev() {
            let has_state = vertex.stage.is_some_and(|stage| self.stages[stage].kind != StageKind::Sink);
            feeds_state[id] = has_state || vertex.consumers.iter().any(|edge| feeds_state[edge.to]);
        }
        // By vertex: up to when the rows that reach it are incomplete.
        let mut incoming: Vec<Option<i64>> = vec![None; self.vertices.len()];
        let mut withheld = BTreeMap::new();
        for id in 0..self.vertices.len() {
            if let Some(stage) = self.vertices[id].stage {
                incoming[id] = incoming[id].max(missing[stage]);
                self.stages[stage].missing_until_ns = incoming[id];
            }
            let outgoing =
                incoming[id].filter(|_| id < pipeline.nodes.len()).map(|ns| after(pipeline, id, ns));
            for at in 0..self.vertices[id].consumers.len() {
                let to = self.vertices[id].consumers[at].to;
                // A sink of updating rows that lacks some could not delete them.
                let sink =
                    self.vertices[to].stage.filter(|&stage| self.stages[stage].kind == StageKind::Sink);
                let (until_ns, view) = match sink.filter(|&stage| missing[stage].is_some()) {
                    Some(stage) => (Some(END), &self.stages[stage].view),
                    None if feeds_state[to] || outgoing.is_none() => {
                        incoming[to] = incoming[to].max(outgoing);
                        continue;
                    }
                    None => (outgoing, &pipeline.nodes[id].view),
                };
                self.vertices[id].consumers[at].withheld_until_ns = until_ns;
                let longest = withheld.entry(view.clone()).or_insert(0);
                *longest = until_ns.unwrap_or(0).max(*longest);
            }
        }
        withheld
    }
}

/// By node: up to when its input is incomplete, if rows of the `lost` sources up to those times are missing.
pub(crate) fn missing_inputs(pipeline: &Pipeline, lost: &BTreeMap<usize, i64>) -> Vec<Option<i64>> {
    let mut missing: Vec<Option<i64>> = Vec::new();
    for node in &pipeline.nodes {
        let inputs = node.inputs.iter().filter_map(|&input| Some(after(pipeline, input, missing[input]?)));
        missing.push(if let Op::Source(source) = node.op {
            lost.get(&source).copied()
        } else {
            inputs.max()
        });
    }
    missing
}

/// Up to when a node's results are incomplete, if its input is up to `missing_ns`.
fn after(pipeline: &Pipeline, id: usize, missing_ns: i64) -> i64 {
    let node = &pipeline.nodes[id];
    match (&node.op, node.look_back_ns()) {
        // It holds back the longer sessions itself.
        (Op::Window(window), _) => missing_ns.saturating_add(window.hop.width_ns),
        _ if node.properties.timing.retractions() == Retractions::Always => END,
        (_, own_ns) => own_ns.map_or(END, |own_ns| missing_ns.saturating_add(own_ns)),
    }
}
