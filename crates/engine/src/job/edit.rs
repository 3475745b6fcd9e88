//! Rebuilds edited rules while the others keep flowing.
//!
//! The job runs without the edited stages. Between its turns, a second dataflow starts from the checkpoint
//! before the edit, fills those stages, and follows the job until it has caught up. Its results then reach
//! the sinks like late ones, and the job takes its state over. Until then each checkpoint keeps the one
//! before the edit, so that a restart can begin again from there.

use std::time::Duration;

use weir_state::{Checkpoint, SavedState};

use super::opened::Opened;
use super::replay::Replay;
use super::restore::Saved;
use super::retrace::Retrace;
use super::running::Running;
use super::setup::Setup;
use crate::commit::Progress;
use crate::error::Error;
use crate::ingest::Readers;
use crate::runtime::{Dataflow, Lanes, Produced};
use crate::wiring::Arrival;

/// Once the side lane is this little behind, the job waits for it.
const LAST_ROUND: Duration = Duration::from_secs(1);
/// If it gains so little, the job must wait for it some time anyway.
const MOST_ROUNDS: usize = 20;

pub(super) struct Edit {
    lanes: Lanes,
    side: Opened,
}

impl Edit {
    /// Narrows `main` to the rules that have their state. Returns None if all must wait for the others.
    /// The states are those that checkpoints must keep meanwhile.
    pub fn split(
        setup: &Setup,
        checkpoint: &Checkpoint,
        main: &mut Opened,
    ) -> Result<Option<(Self, Vec<SavedState>)>, Error> {
        let is_begun = main.progress.before_edit.is_some();
        let is_worth_it =
            setup.config.arrival == Arrival::Live && main.restored.needs_records && checkpoint.format() >= 3;
        let lanes = Lanes::of(&main.dataflow.graph, &main.restored.lacking());
        let Some(lanes) = lanes.filter(|lanes| lanes.is_aside.contains(&true) && (is_begun || is_worth_it))
        else {
            return Ok(None);
        };
        let saved = Saved::read(checkpoint, setup)?.before_edit();
        let states = saved.states().to_vec();
        let mut side = Opened::from(saved, setup)?;
        let is_needed = lanes.make_side(&mut side.dataflow.graph);
        side.dataflow.run_aside(&is_needed);
        side.restored.unfit.retain(|of| is_needed[of.stage]);
        side.restored.unfilled.retain(|of| is_needed[of.stage]);

        lanes.make_main(&mut main.dataflow.graph);
        main.dataflow.await_late_results(&lanes.is_awaiting);
        let stages = main.dataflow.graph.saved_stages();
        for ((index, _), saved) in stages.zip(&mut main.restored.template.stages) {
            if lanes.is_aside[index] {
                // So that nothing takes it for a state that fits.
                saved.identity.clear();
            } else if lanes.is_awaiting[index] {
                saved.rows = None;
            }
        }
        main.restored.template.before_edit = Some(Box::new(side.progress.clone()));
        Ok(Some((Self { lanes, side }, states)))
    }

    pub fn finish(mut self, setup: &Setup, mut readers: Readers, running: &mut Running) -> Result<(), Error> {
        let mut held: Vec<Produced> = Vec::new();
        let mut hold = |produced: Produced, _letters| {
            held.extend((!produced.exchanged.is_empty() || !produced.lost.is_empty()).then_some(produced));
            Ok(())
        };
        let mut retrace = {
            let mut flow = || running.turn_without_pause();
            let mut replay = Replay::new(setup, &mut readers, &mut flow);
            self.side.fill(&mut replay)?;
            Retrace::start(&mut replay, &self.side.progress.bookmarks)?
        };
        let Opened { dataflow, progress, restored } = &mut self.side;
        let template = merged_template(restored.template.clone(), running.template(), &self.lanes, dataflow);
        setup.withhold(&mut dataflow.graph, &template, progress.closed_ns());

        let (mut reached, mut is_last) = (progress.trail.number(), false);
        for round in 1.. {
            let (trail, began_ns) = (running.settle()?, setup.retries.wall.now_ns());
            let mut flow = || if is_last { Ok(()) } else { running.turn_without_pause() };
            let mut replay = Replay::new(setup, &mut readers, &mut flow);
            retrace.goal = trail.last().map(|point| (*point.offsets).clone()).unwrap_or_default();
            for point in trail.points().iter().filter(|point| point.number >= reached) {
                retrace.go_to(point, &mut replay, dataflow, &mut hold)?;
            }
            if is_last {
                break;
            }
            let took = Duration::from_nanos(setup.retries.wall.now_ns().abs_diff(began_ns));
            (reached, is_last) = (trail.number() + 1, took <= LAST_ROUND || round == MOST_ROUNDS);
        }

        let mut graph = setup.graph(template.key_seed)?;
        setup.withhold(&mut graph, &template, progress.closed_ns());
        running.absorb(held, template, |main| main.join(dataflow, &self.lanes.is_aside, graph))?;
        tracing::info!(pipeline = setup.config.name, "the edited rules have caught up");
        Ok(())
    }
}

/// That of the side lane, with what the main lane knows to be missing from its own stages.
fn merged_template(
    mut side: Progress,
    main: Option<&Progress>,
    lanes: &Lanes,
    dataflow: &Dataflow,
) -> Progress {
    let stages = dataflow.graph.saved_stages();
    for (((index, _), side), main) in
        stages.zip(&mut side.stages).zip(main.iter().flat_map(|main| &main.stages))
    {
        if !lanes.is_aside[index] && !lanes.is_awaiting[index] {
            *side = main.clone();
        }
    }
    side
}
