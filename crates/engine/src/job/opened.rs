//! A dataflow with as much of a checkpoint's state as fits it, and how it gets the rest.

use weir_state::KeyHasher;

use super::rebuild::rebuild;
use super::refill::refill;
use super::replay::Replay;
use super::restore::{Restored, Saved};
use super::setup::Setup;
use crate::commit::Progress;
use crate::error::Error;
use crate::operators::Builder;
use crate::runtime::{Dataflow, StageKind, missing_inputs};
use crate::wiring::Recovery;

pub(super) struct Opened {
    pub dataflow: Dataflow,
    pub progress: Progress,
    pub restored: Restored,
}

impl Opened {
    /// Fails if the state does not fit, unless it is to be rebuilt.
    pub fn from(saved: Saved, setup: &Setup) -> Result<Self, Error> {
        let Setup { pipeline, tables, config, .. } = setup;
        let seed = saved.progress.key_seed;
        let mut dataflow = setup.dataflow(saved.files(), seed)?;
        let builder = Builder::new(pipeline, tables, KeyHasher { seed }, config.threads);
        // An edit that was being rebuilt has been agreed to.
        let recovery = if saved.is_amid_edit { Recovery::Rebuild } else { config.recovery };
        let restored = saved.restore(&mut dataflow, &builder, recovery)?;
        Ok(Self { dataflow, progress: saved.progress, restored })
    }

    /// Fills the stages that lack state, from the records before the bookmarks.
    pub fn fill(&mut self, replay: &mut Replay) -> Result<(), Error> {
        let Self { dataflow, progress, restored } = self;
        rebuild(&restored.unfit, progress, replay, dataflow)?;
        if !restored.unfilled.is_empty() {
            let spare = replay.setup.dataflow(dataflow.files(), progress.key_seed)?;
            refill(&restored.unfilled, progress, replay, dataflow, spare)?;
        }
        // A late row must find all that its windows had.
        dataflow.take_in_all()?;
        let lacking = restored.lacking();
        self.note_losses(replay, |stage| lacking.contains(&stage));
        Ok(())
    }

    /// Has the template say what the stages that are `rebuilt` lack, since the replay could not find it.
    pub fn note_losses(&mut self, replay: &Replay, rebuilt: impl Fn(usize) -> bool) {
        if replay.setup.config.publishes_incomplete {
            return;
        }
        let missing = missing_inputs(&replay.setup.pipeline, &replay.lost);
        for ((index, stage), saved) in
            self.dataflow.graph.saved_stages().zip(&mut self.restored.template.stages)
        {
            let lacks = match (stage.kind, &stage.updated_by) {
                _ if !rebuilt(index) => continue,
                (StageKind::Node(id), _) => missing[id],
                (StageKind::Sink, updated_by) => {
                    updated_by.iter().flat_map(|(inputs, _)| inputs).filter_map(|&input| missing[input]).max()
                }
            };
            saved.missing_until_ns = saved.missing_until_ns.max(lacks);
        }
    }
}
