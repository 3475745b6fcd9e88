//! Fills windows that the saved state does not fit, from the records before the bookmarks.

use std::time::Duration;

use weir_plan::{NodeId, Pipeline};

use super::intake::{batches_per_poll, route};
use crate::commit::Progress;
use crate::error::Error;
use crate::ingest::Readers;
use crate::operators::{Panes, STATES};
use crate::retry::RetryPolicy;
use crate::rows::Rows;
use crate::runtime::Dataflow;
use crate::source::Span;
use crate::stats::Phase;
use crate::wiring::Config;

/// A record may be stamped this long before its event time, and still be accepted.
const REPLAY_MARGIN_NS: i64 = 3_600_000_000_000;
const IDLE_PAUSE: Duration = Duration::from_millis(200);

/// A window that lacks state.
pub(super) struct Unfit {
    pub stage: usize,
    pub node: NodeId,
    pub panes: Panes,
    /// Which of its aggregates have theirs. Empty if none has.
    pub kept: Vec<bool>,
}

impl Unfit {
    /// Takes in prepared rows, for the aggregates that lack them.
    fn fill(&self, rows: &Rows, dataflow: &mut Dataflow) -> Result<(), Error> {
        let layout = self.panes.layout();
        let missing = |identity: &str| {
            let mut aggregates = layout.aggregates.iter().zip(&self.kept);
            let is_kept = aggregates.any(|((of, _), is_kept)| of == identity && *is_kept);
            // A session's own bounds come last. They change nothing by being given twice.
            layout.columns_of(identity).filter(|_| {
                !is_kept || !self.panes.window.aggregate_identities.iter().any(|of| of == identity)
            })
        };
        let states = self.panes.converted(self.panes.reduce(rows, 0)?, missing)?;
        let first_open = self.panes.window_at(dataflow.marks[self.stage].closed_ns) + 1;
        dataflow.deliver_to(self.stage, STATES, self.panes.restate(states, first_open)?)
    }

    fn first_needed_ns(&self, dataflow: &Dataflow) -> i64 {
        dataflow.marks[self.stage].final_ns - self.panes.window.hop.width_ns
    }
}

/// Nothing is counted or written.
pub(super) fn rebuild(
    unfit: &[Unfit],
    pipeline: &Pipeline,
    saved: &Progress,
    readers: &mut Readers,
    dataflow: &mut Dataflow,
    retries: &RetryPolicy,
    config: &Config,
) -> Result<(), Error> {
    for (source, planned) in pipeline.sources.iter().enumerate() {
        let fed = unfit.iter().filter(|unfit| pipeline.feeds(planned.node, unfit.node));
        let since_ns = fed.map(|unfit| (unfit.first_needed_ns(dataflow) - REPLAY_MARGIN_NS).max(0)).min();
        let Some((since_ns, bookmark)) = since_ns.zip(saved.bookmarks.get(&planned.table.name)) else {
            continue;
        };
        retries.monitor.stats().phase = Phase::Rebuilding;
        tracing::info!(pipeline = config.name, topic = bookmark.topic, "rebuilding window state");
        readers.readers[source].source.start(Some(bookmark), Span::Replay { since_ns })?;
        while !readers.readers[source].source.open_partitions().is_empty() {
            if retries.monitor.is_stopping() {
                return Err(Error::Interrupted("the rebuild".to_owned()));
            }
            let batches = readers.poll(source, batches_per_poll(config))?;
            if batches.is_empty() {
                retries.wall.pause(IDLE_PAUSE);
                readers.ends_of(source)?;
            }
            let admission = &readers.readers[source].admission;
            let routed = route(admission, source, &batches, &dataflow.router(), Some(retries.wall.now_ns()))?;
            for exchanged in routed.into_iter().flat_map(|(_, routed)| routed.produced.exchanged) {
                let window = unfit.iter().find(|unfit| unfit.stage == exchanged.stage);
                if let Some((window, rows)) = window.zip(exchanged.delta.rows) {
                    window.fill(&rows, dataflow)?;
                }
            }
        }
    }
    Ok(())
}
