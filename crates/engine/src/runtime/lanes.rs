//! Splits a graph in two while edited rules are rebuilt: the main lane runs the others on new rows, and
//! the side lane catches up. The stages of sinks stay in the main lane.

use super::graph::{Graph, StageKind, VertexId};
use crate::operators::Builder;

pub(crate) struct Lanes {
    /// By vertex, like the next: whether it gets rows from a stage that is rebuilt, or is one.
    is_edited: Vec<bool>,
    /// Whether the side lane needs all its rows.
    is_needed: Vec<bool>,
    /// By stage: whether only the side lane runs it.
    pub is_aside: Vec<bool>,
    /// By stage: whether it belongs to a sink that the side lane has results for.
    pub is_awaiting: Vec<bool>,
}

impl Lanes {
    /// None if the `lacking` stages cannot be run apart, or there is nothing else to run.
    pub fn of(graph: &Graph, lacking: &[usize]) -> Option<Self> {
        let count = graph.vertices.len();
        let is_node = |id: VertexId| {
            graph.vertices[id].stage.is_some_and(|at| graph.stages[at].kind != StageKind::Sink)
        };
        let (mut is_edited, mut has_other_rows) = (vec![false; count], vec![false; count]);
        graph.sources.iter().for_each(|&source| has_other_rows[source] = true);
        for (id, vertex) in graph.vertices.iter().enumerate() {
            if is_node(id) {
                is_edited[id] |= vertex.stage.is_some_and(|stage| lacking.contains(&stage));
                has_other_rows[id] = !is_edited[id];
            }
            for edge in &vertex.consumers {
                is_edited[edge.to] |= is_edited[id];
                has_other_rows[edge.to] |= has_other_rows[id];
            }
        }
        let mut is_needed = vec![false; count];
        for (id, vertex) in graph.vertices.iter().enumerate().rev() {
            is_needed[id] =
                is_edited[id] && is_node(id) || vertex.consumers.iter().any(|edge| is_needed[edge.to]);
        }
        let is_mixed = |id: VertexId| is_edited[id] && has_other_rows[id];
        // Both lanes would give such a vertex's other rows. And a sink of updating rows is compared as a whole.
        let is_tangled = (0..count).any(|id| is_needed[id] && is_mixed(id))
            || graph.stages.iter().enumerate().any(|(index, stage)| {
                let is_involved = is_edited[stage.vertex] || lacking.contains(&index);
                stage.updated_by.is_some() && is_involved && has_other_rows[stage.vertex]
            });
        let has_others =
            graph.vertices.iter().enumerate().any(|(id, of)| !of.sinks.is_empty() && has_other_rows[id]);
        let edited = |is_of_node| {
            graph
                .stages
                .iter()
                .map(|stage| is_edited[stage.vertex] && is_node(stage.vertex) == is_of_node)
                .collect()
        };
        let (is_aside, is_awaiting) = (edited(true), edited(false));
        (has_others && !is_tangled).then_some(Self { is_edited, is_needed, is_aside, is_awaiting })
    }

    pub fn make_main(&self, graph: &mut Graph) {
        let stages = Vec::from_iter(graph.vertices.iter().map(|vertex| vertex.stage));
        let is_aside = |stage: Option<usize>| stage.is_some_and(|stage| self.is_aside[stage]);
        for vertex in &mut graph.vertices {
            vertex.consumers.retain(|edge| !is_aside(stages[edge.to]));
            if is_aside(vertex.stage) {
                vertex.operator = Builder::pass();
            }
        }
    }

    /// Returns, by stage, whether the side lane needs its state.
    pub fn make_side(&self, graph: &mut Graph) -> Vec<bool> {
        for (id, vertex) in graph.vertices.iter_mut().enumerate() {
            vertex.sinks.clear();
            vertex.consumers.retain(|edge| self.is_edited[id] || self.is_needed[edge.to]);
            if vertex.stage.is_some() && !self.is_edited[id] && !self.is_needed[id] {
                vertex.operator = Builder::pass();
            }
        }
        graph
            .stages
            .iter()
            .map(|stage| self.is_edited[stage.vertex] || self.is_needed[stage.vertex])
            .collect()
    }
}
