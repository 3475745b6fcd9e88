//! Makes a pipeline's dataflows, and gives them their state.

use weir_plan::Pipeline;
use weir_state::{Checkpoint, Files, KeyHasher};

use super::rebuild::rebuild;
use super::refill::refill;
use super::replay::Replay;
use super::restore::{Restored, Saved};
use crate::commit::Progress;
use crate::error::Error;
use crate::ingest::Tables;
use crate::operators::Builder;
use crate::retry::RetryPolicy;
use crate::runtime::{Dataflow, Graph, StageKind, missing_inputs};
use crate::time::END;
use crate::wall::format_time;
use crate::wiring::{Arrival, Config, Recovery};

pub(super) struct Setup {
    pub pipeline: Pipeline,
    pub tables: Tables,
    pub config: Config,
    pub retries: RetryPolicy,
}

/// A dataflow with as much of a checkpoint's state as fits it.
pub(super) struct Opened {
    pub dataflow: Dataflow,
    pub progress: Progress,
    pub restored: Restored,
}

impl Setup {
    pub fn graph(&self, seed: u64) -> Result<Graph, Error> {
        let has_grace = self.config.arrival != Arrival::Complete;
        Ok(Graph::new(&self.pipeline, &self.tables, KeyHasher { seed }, self.config.threads, has_grace)?)
    }

    pub fn dataflow(&self, files: &Files, seed: u64) -> Result<Dataflow, Error> {
        Ok(Dataflow::new(self.graph(seed)?, files.clone(), self.config.memory_limit_bytes))
    }

    /// Fails if the state does not fit, unless it is to be rebuilt.
    pub fn open(&self, saved: Saved) -> Result<Opened, Error> {
        let seed = saved.progress.key_seed;
        let mut dataflow = self.dataflow(saved.files(), seed)?;
        let builder = Builder::new(&self.pipeline, &self.tables, KeyHasher { seed }, self.config.threads);
        // An edit that was being rebuilt has been agreed to.
        let recovery = if saved.is_amid_edit { Recovery::Rebuild } else { self.config.recovery };
        let restored = saved.restore(&mut dataflow, &builder, recovery)?;
        Ok(Opened { dataflow, progress: saved.progress, restored })
    }

    pub fn read<'a>(&'a self, checkpoint: &'a Checkpoint) -> Result<Saved<'a>, Error> {
        Saved::read(checkpoint, &self.pipeline, &self.config)
    }

    /// Fails like [`Self::open`], but reads no state.
    pub fn check_fit(&self, checkpoint: &Checkpoint) -> Result<(), Error> {
        if self.config.recovery != Recovery::Resume {
            return Ok(());
        }
        self.open(self.read(checkpoint)?.without_state()).map(drop)
    }

    /// Fills the stages that lack state, from the records before the bookmarks.
    pub fn fill(&self, opened: &mut Opened, replay: &mut Replay) -> Result<(), Error> {
        let Opened { dataflow, progress, restored } = opened;
        rebuild(&restored.unfit, progress, replay, dataflow)?;
        if !restored.unfilled.is_empty() {
            let spare = self.dataflow(dataflow.files(), progress.key_seed)?;
            refill(&restored.unfilled, progress, replay, dataflow, spare)?;
        }
        // A late row must find all that its windows had.
        dataflow.take_in_all()?;
        let lacking = restored.lacking();
        self.note_losses(opened, replay, |stage| lacking.contains(&stage));
        Ok(())
    }

    /// Has the template say what the stages that are `rebuilt` lack, since the replay could not find it.
    pub fn note_losses(&self, opened: &mut Opened, replay: &Replay, rebuilt: impl Fn(usize) -> bool) {
        if self.config.publishes_incomplete {
            return;
        }
        let missing = missing_inputs(&self.pipeline, &replay.lost);
        let stages = opened.dataflow.graph.stages.iter().enumerate().filter(|(_, of)| of.identity.is_some());
        for ((index, stage), saved) in stages.zip(&mut opened.restored.template.stages) {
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

    /// Has `graph` withhold what `template` says is incomplete, and says so for results due after `since_ns`.
    pub fn withhold(&self, graph: &mut Graph, template: &Progress, since_ns: i64) {
        let mut saved = template.stages.iter();
        let missing = graph
            .stages
            .iter()
            .map(|stage| stage.identity.as_ref().and_then(|_| saved.next()?.missing_until_ns));
        let missing = Vec::from_iter(missing);
        let withheld = graph.withhold(&self.pipeline, &missing);
        for (view, until_ns) in withheld.into_iter().filter(|(_, until_ns)| *until_ns > since_ns) {
            if self.retries.monitor.stats().withheld.insert(view.clone(), until_ns) == Some(until_ns) {
                continue;
            }
            let until = if until_ns == END {
                "for good".to_owned()
            } else {
                format!("up to {}", format_time(until_ns))
            };
            tracing::warn!(
                pipeline = self.config.name,
                "Kafka no longer has all rows of `{view}`, so its results are incomplete {until}. They are \
                 withheld, unless you pass --publish-incomplete"
            );
        }
    }
}
