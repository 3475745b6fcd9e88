//! One thread's part of every stage: its state, and the rows that wait to be applied to it.

use weir_state::{KeyGroups, Share, State, bytes_of, fit_in_memory};

use super::flow::{Cargo, Flow, Produced};
use super::graph::Graph;
use crate::error::Error;
use crate::operators::{Context, Delta, Step};

/// Rows wait until there are this many, unless they are due, since large batches cost less per row.
const MAX_WAITING_ROWS: usize = 1 << 16;
const MAX_WAITING_BYTES: usize = 16 << 20;

pub(super) struct Shard {
    share: Share,
    /// By stage, like the next.
    pub states: Vec<State>,
    pub inboxes: Vec<Inbox>,
}

#[derive(Default)]
pub(super) struct Inbox {
    deltas: Vec<Delta>,
    pub rows: usize,
    pub bytes: usize,
    /// When the first of its rows is due, among those of closed windows and among the others.
    pub first_revision_ns: Option<i64>,
    pub first_open_ns: Option<i64>,
}

impl Inbox {
    /// Returns how many of its rows belong to closed windows.
    pub fn push(&mut self, delta: Delta, closed_ns: i64) -> usize {
        let mut revising = 0;
        if let Some(rows) = &delta.rows {
            self.rows += rows.len();
            self.bytes += bytes_of(rows.batch.columns());
            let times = || rows.tags.times.iter().copied();
            let first_ns = times().min();
            if first_ns.is_some_and(|first_ns| first_ns <= closed_ns) {
                revising = times().filter(|&due_ns| due_ns <= closed_ns).count();
                self.first_revision_ns = first_ns.into_iter().chain(self.first_revision_ns).min();
                self.first_open_ns =
                    times().filter(|&due_ns| due_ns > closed_ns).chain(self.first_open_ns).min();
            } else {
                self.first_open_ns = first_ns.into_iter().chain(self.first_open_ns).min();
            }
        }
        self.deltas.push(delta);
        revising
    }

    pub fn is_empty(&self) -> bool {
        self.deltas.is_empty()
    }
}

impl Shard {
    pub fn new(graph: &Graph, share: Share) -> Self {
        let states =
            (0..graph.stages.len()).map(|stage| State::new(share_of(graph, stage, &share))).collect();
        Self { share, states, inboxes: graph.stages.iter().map(|_| Inbox::default()).collect() }
    }

    pub fn is_full(&self, stage: usize) -> bool {
        let waiting_bytes: usize = self.inboxes.iter().map(|inbox| inbox.bytes).sum();
        let inbox = &self.inboxes[stage];
        inbox.rows >= MAX_WAITING_ROWS
            || inbox.bytes >= MAX_WAITING_BYTES
            || waiting_bytes >= self.share.working_bytes() && !inbox.is_empty()
    }

    pub fn run(&mut self, graph: &Graph, stage: usize, step: Step, work: Work) -> Result<Produced, Error> {
        let vertex = graph.stages[stage].vertex;
        let operator = graph.vertices[vertex].operator.as_ref();
        let no_state = State::new(self.share.clone());
        let mut flow = Flow { graph, cargo: Cargo::Results(step), no_state, produced: Produced::default() };
        let mut lost = Vec::new();
        let emit = &mut |delta| flow.carry(vertex, delta);
        let mut context = Context { state: &mut self.states[stage], step, lost: &mut lost, emit };
        let is_taking_in = work.takes_in && !self.inboxes[stage].is_empty();
        if is_taking_in {
            operator.apply(std::mem::take(&mut self.inboxes[stage]).deltas, &mut context)?;
        }
        if work.advances {
            operator.advance(&mut context)?;
        }
        let mut produced = flow.produced;
        produced.lost.extend(lost);
        if is_taking_in || work.is_due {
            fit_in_memory(&mut self.states)?;
        }
        Ok(produced)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Work {
    pub takes_in: bool,
    pub advances: bool,
    /// Whether advancing will give results, rather than only forget.
    pub is_due: bool,
}

/// A stage that is not sharded has all its keys on the first thread.
fn share_of(graph: &Graph, stage: usize, thread: &Share) -> Share {
    Share {
        groups: if graph.stages[stage].is_sharded { thread.groups } else { KeyGroups::ALL },
        ..thread.clone()
    }
}
