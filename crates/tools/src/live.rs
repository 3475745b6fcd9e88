//! Runs pipelines against their services, with checkpoints.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use weir_engine::{Arrival, Config, Ending, Monitor, Recovery};
use weir_project::{Connectors, Environment, Planned, Project, Resources, wire};

use crate::supervisor::Task;

pub struct Options {
    /// Holds a folder per pipeline. None for `state`, beside `weir.toml`.
    pub state_dir: Option<PathBuf>,
    pub arrival: Arrival,
    pub recovery: Recovery,
    pub skip_gaps: bool,
    pub checkpoint_interval: Duration,
    pub resources: Resources,
}

/// Each connects only once it runs, so that one pipeline's missing service stops no other.
pub fn tasks<'a>(project: &Project, pipelines: &'a [Planned], options: &'a Options) -> Result<Vec<Task<'a>>> {
    let states = match &options.state_dir {
        Some(folder) => folder.clone(),
        None => project.root.clone().unwrap_or_default().join("state"),
    };
    let prefix = project.settings.text("topic_prefix")?;
    let mut tasks = Vec::new();
    for planned in pipelines {
        let state = states.join(format!("{prefix}{}", planned.name));
        let monitor = Arc::<Monitor>::default();
        tasks.push(Task {
            name: planned.name.clone(),
            monitor: Arc::clone(&monitor),
            work: Box::new(move || run(planned, &state, options, &monitor)),
        });
    }
    Ok(tasks)
}

fn run(planned: &Planned, state: &Path, options: &Options, monitor: &Arc<Monitor>) -> Result<Ending> {
    let config = Config {
        recovery: options.recovery,
        checkpoint_interval: options.checkpoint_interval,
        ..options.resources.config(&planned.name, options.arrival)
    };
    let connectors = Connectors::Declared { skip_gaps: options.skip_gaps };
    let environment = Environment { state: Some(state), ..Environment::new(connectors) };
    let job = wire(planned, config, environment, monitor)?;
    tracing::info!(pipeline = planned.name, state = %state.display(), "starting");
    Ok(job.run()?)
}
