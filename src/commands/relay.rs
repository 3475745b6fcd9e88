//! `weir relay`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use weir_arroyo::Relay;
use weir_engine::Ending;

use super::deploy::{check_portable, route, topic_partitions};
use crate::metrics::{self, Watched};
use crate::project::Project;
use crate::settings::Overrides;
use crate::supervisor::{Outcome, Task, conclude, on_stop_signal, supervise};

/// Carry deployed pipelines' records to Arroyo, and their results to Kafka, Redis and ClickHouse
///
/// Give it the files and settings that `weir deploy` got. It keeps no state of its own; start more
/// copies to share the partitions.
#[derive(clap::Args)]
pub struct Args {
    /// The pipelines' SQL files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    overrides: Overrides,

    /// Go on when Kafka has deleted records that were not read yet
    #[arg(long)]
    skip_gaps: bool,

    /// Where /metrics, /health and /ready are served [default: 127.0.0.1:9464, or a free port]
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let project = Project::open(&self.files, &self.overrides)?;
        let (pipelines, partitions) = (project.plan_all()?, topic_partitions(&project)?);
        let watched =
            Watched(pipelines.iter().map(|planned| (planned.name.clone(), Arc::default())).collect());
        let mut tasks = Vec::new();
        for (planned, (name, monitor)) in pipelines.iter().zip(watched.0.iter()) {
            check_portable(&project, planned)?;
            let (route, shared, skip_gaps) = (route(&project, planned)?, Arc::clone(monitor), self.skip_gaps);
            let work = move || {
                Relay { route: &route, monitor: &shared, partitions, skip_gaps }.run()?;
                Ok(Ending::Stopped)
            };
            tasks.push(Task { name: name.clone(), monitor: Arc::clone(monitor), work: Box::new(work) });
        }
        metrics::serve(self.metrics_listen, watched.clone())?;
        on_stop_signal(move || watched.0.iter().for_each(|(_, monitor)| monitor.stop()))?;
        let outcomes = supervise(tasks, &|| None)?;
        outcomes.iter().for_each(Outcome::summarize);
        conclude(outcomes)
    }
}
