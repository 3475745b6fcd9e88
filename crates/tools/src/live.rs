//! Runs pipelines against their services, with checkpoints.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use weir_engine::{Arrival, Config, Ending, Error, Fault, Monitor, Recovery};
use weir_project::{Connectors, Environment, Planned, Project, Resources, StateFolder, wire};

use crate::supervisor::Task;

const RESTART_PAUSE: Duration = Duration::from_millis(500);
/// A state that is damaged this often in a row, before it is saved, is on a bad disk. No rebuild mends that.
const MOST_DAMAGES: usize = 3;

pub struct Options {
    /// Holds a folder per pipeline. None for `state`, beside `weir.toml`.
    pub state_dir: Option<PathBuf>,
    /// For a state in an object store. None for `state/.cache`.
    pub cache_dir: Option<PathBuf>,
    pub arrival: Arrival,
    pub recovery: Recovery,
    pub skip_gaps: bool,
    pub publishes_incomplete: bool,
    pub checkpoint_interval: Duration,
    pub outbox_limit_bytes: usize,
    pub resources: Resources,
}

/// Each connects only once it runs, so that one pipeline's missing service stops no other.
pub fn tasks<'a>(project: &Project, pipelines: &'a [Planned], options: &'a Options) -> Result<Vec<Task<'a>>> {
    let root = project.root.clone().unwrap_or_default();
    let states = StateFolder::new(options.state_dir.as_deref(), options.cache_dir.as_deref(), &root)?;
    let prefix = project.settings.text("topic_prefix")?;
    let mut tasks = Vec::new();
    for planned in pipelines {
        let state = states.join(&format!("{prefix}{}", planned.name));
        let monitor = Arc::<Monitor>::default();
        tasks.push(Task {
            name: planned.name.clone(),
            monitor: Arc::clone(&monitor),
            work: Box::new(move || run(planned, &state, options, &monitor)),
        });
    }
    Ok(tasks)
}

/// Starts the job again whenever it has had to let go of its state.
fn run(planned: &Planned, state: &StateFolder, options: &Options, monitor: &Arc<Monitor>) -> Result<Ending> {
    tracing::info!(pipeline = planned.name, state = %state, "starting");
    let mut ending = run_once(planned, state, options, false, monitor);
    let (mut has_started, mut damages, mut checkpoints) = (false, 0, 0);
    loop {
        let cause = match ending {
            Err(error) if matches!(error.downcast_ref(), Some(Error::StoodDown(_))) => error,
            Err(error) if has_started && is_outage(&error) => error,
            ending => return ending,
        };
        has_started = true;
        let saved = monitor.stats().checkpoints;
        if std::mem::replace(&mut checkpoints, saved) < saved {
            damages = 0;
        }
        damages += usize::from(cause.downcast_ref().is_some_and(Error::is_damage));
        if damages >= MOST_DAMAGES {
            return Err(cause);
        }
        tracing::warn!(pipeline = planned.name, "{cause:#}; starting again");
        std::thread::sleep(RESTART_PAUSE);
        if monitor.is_stopping() {
            return Ok(Ending::Stopped);
        }
        ending = run_once(planned, state, options, true, monitor);
    }
}

fn run_once(
    planned: &Planned,
    state: &StateFolder,
    options: &Options,
    has_been_running: bool,
    monitor: &Arc<Monitor>,
) -> Result<Ending> {
    let recovery = match options.recovery {
        // The state that was to be discarded is gone, and the one that has taken its place must stay.
        Recovery::StartOver if has_been_running => Recovery::Resume,
        recovery => recovery,
    };
    let config = Config {
        recovery,
        publishes_incomplete: options.publishes_incomplete,
        checkpoint_interval: options.checkpoint_interval,
        outbox_limit_bytes: options.outbox_limit_bytes,
        ..options.resources.config(&planned.name, options.arrival)
    };
    let environment = Environment {
        state: Some(state),
        ..Environment::new(Connectors::Declared { skip_gaps: options.skip_gaps, has_been_running })
    };
    Ok(wire(planned, config, environment, monitor)?.run()?)
}

/// Whether a service or the object store could not be reached.
fn is_outage(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(Fault::Transient(_)))
        || error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::NotConnected)
}
