//! Fills windows that the saved state does not fit, from the records before the bookmarks.

use weir_plan::NodeId;

use super::replay::Replay;
use crate::commit::Progress;
use crate::error::Error;
use crate::operators::{Panes, STATES};
use crate::rows::Rows;
use crate::runtime::Dataflow;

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

pub(super) fn rebuild(
    unfit: &[Unfit],
    saved: &Progress,
    replay: &mut Replay,
    dataflow: &mut Dataflow,
) -> Result<(), Error> {
    let pipeline = &replay.setup.pipeline;
    for (source, planned) in pipeline.sources.iter().enumerate() {
        let fed = unfit.iter().filter(|unfit| pipeline.feeds(planned.node, unfit.node));
        let Some(since_ns) = fed.map(|unfit| unfit.first_needed_ns(dataflow)).min() else { continue };
        replay.read(source, since_ns, saved, dataflow, |exchanged, dataflow| {
            for exchanged in exchanged {
                let window = unfit.iter().find(|unfit| unfit.stage == exchanged.stage);
                if let Some((window, rows)) = window.zip(exchanged.delta.rows) {
                    window.fill(&rows, dataflow)?;
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}
