//! What a running job notes so that it could be rebuilt.

use std::collections::BTreeMap;

use weir_plan::{NodeId, Op, Pipeline, Retractions};

use crate::commit::{Landmarks, Trail};
use crate::source::Bookmark;

pub(super) struct History {
    pub trail: Trail,
    /// By source table.
    pub landmarks: BTreeMap<String, Landmarks>,
}

impl History {
    pub fn note_times(&mut self, table: &str, times_ns: &[i64]) {
        if let Some(landmarks) = self.landmarks.get_mut(table) {
            landmarks.newest_ns = times_ns.iter().copied().fold(landmarks.newest_ns, i64::max);
        }
    }

    /// Call at each checkpoint.
    pub fn pass(&mut self, bookmarks: &BTreeMap<String, Bookmark>) {
        self.landmarks.retain(|table, _| bookmarks.contains_key(table));
        for (table, bookmark) in bookmarks {
            self.landmarks.entry(table.clone()).or_default().pass(bookmark);
        }
    }
}

/// By source table: how much older than the watermark a row can be and still count, if there is a bound.
pub(super) fn look_backs(pipeline: &Pipeline) -> BTreeMap<String, Option<i64>> {
    // By node, with `i64::MAX` for no bound: the longest way from it to a sink.
    let mut longest = vec![0_i64; pipeline.nodes.len()];
    for sink in &pipeline.sinks {
        let waits = |input: &&NodeId| pipeline.nodes[**input].properties.grace_ns.is_some();
        sink.inputs
            .iter()
            .filter(waits)
            .for_each(|&input| longest[input] = longest[input].max(sink.grace_ns));
    }
    for (id, node) in pipeline.nodes.iter().enumerate().rev() {
        // A sink of updating rows has them all, however old.
        let own_ns =
            node.look_back_ns().filter(|_| node.properties.timing.retractions() != Retractions::Always);
        longest[id] = longest[id].saturating_add(own_ns.unwrap_or(i64::MAX));
        if !matches!(node.op, Op::Constant(_)) {
            node.inputs.iter().for_each(|&input| longest[input] = longest[input].max(longest[id]));
        }
    }
    let bounded = |node: NodeId| Some(longest[node]).filter(|&back_ns| back_ns < i64::MAX);
    pipeline.sources.iter().map(|source| (source.table.name.clone(), bounded(source.node))).collect()
}
