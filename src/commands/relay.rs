//! `weir relay`.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::Result;
use weir_tools::arroyo;
use weir_tools::supervisor::conclude;

use crate::arguments::Overrides;
use crate::foreground;
use crate::output::summary::summarize;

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
        let project = self.overrides.open_pipelines(&self.files)?;
        let tasks = arroyo::relays(&project, &project.plan_all()?, self.skip_gaps)?;
        let outcomes = foreground::run(tasks, self.metrics_listen)?;
        outcomes.iter().for_each(summarize);
        conclude(outcomes)
    }
}
