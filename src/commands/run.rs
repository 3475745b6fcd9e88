//! `weir run`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use weir_engine::{
    Arrival, Config, DEAD_LETTERS, Directory, Ending, Job, Monitor, Recovery, SystemWall, Wiring,
};

use crate::backtest::{self, Inputs};
use crate::metrics::{self, Watched};
use crate::project::{Planned, Project};
use crate::set_aside::SetAside;
use crate::settings::Overrides;
use crate::supervisor::{Outcome, Resources, Task, conclude, on_stop_signal, supervise};

/// Run pipelines against their services, or backtest them on files
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir run pipelines/login_anomalies.sql pipelines/risk_checks.sql
  weir run pipelines/hot_keys.sql --input access_log=access.log --output results --set hot_min_hits=20")]
pub struct Args {
    /// The pipelines' SQL files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    overrides: Overrides,

    #[command(flatten)]
    live: Live,

    /// Read a source table from a file instead; PATH may be a pattern, or - for standard input
    #[arg(long, value_name = "TABLE=PATH", num_args = 1.., requires = "output", conflicts_with = "Live", help_heading = "Backtest")]
    input: Vec<String>,

    /// Write each sink table to DIR/<table>.jsonl, and touch no service
    #[arg(long, value_name = "DIR", conflicts_with = "Live", help_heading = "Backtest")]
    output: Option<PathBuf>,

    /// Apply the live rules to the files, so that rows out of order can be late
    #[arg(long, conflicts_with = "Live", help_heading = "Backtest")]
    as_stream: bool,

    #[command(flatten)]
    resources: Resources,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Live")]
struct Live {
    /// Where checkpoints are kept, in a folder per pipeline [default: state, beside weir.toml]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,

    /// Stop at the end offsets seen at the start, and close every window. The state is then finished
    #[arg(long)]
    until_caught_up: bool,

    /// Refill windows that the saved state no longer fits, by reading their rows again from Kafka
    #[arg(long, conflicts_with = "start_over")]
    rebuild: bool,

    /// Discard the saved state and begin anew. Results already written will be written again
    #[arg(long)]
    start_over: bool,

    /// Go on when Kafka has deleted records that were not read yet
    #[arg(long)]
    skip_gaps: bool,

    /// How often state is saved and results are committed to Kafka and ClickHouse
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = humantime::parse_duration)]
    checkpoint_interval: Duration,

    /// Where /metrics, /health and /ready are served [default: 127.0.0.1:9464, or a free port]
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let project = Project::open(&self.files, &self.overrides)?;
        let pipelines = project.plan_all()?;
        let arrival = if self.as_stream { Arrival::RowByRow } else { Arrival::Complete };
        let reads_topics = pipelines
            .iter()
            .flat_map(|planned| &planned.tables.sources)
            .any(|source| source.kafka().is_some());
        let outcomes = match &self.output {
            Some(folder) => backtest::run(
                &pipelines,
                &Inputs::new(&self.input, &pipelines)?,
                folder,
                arrival,
                &self.resources,
            )?,
            None if reads_topics && self.as_stream => {
                bail!("--as-stream is for files; add --input and --output")
            }
            None if reads_topics => self.run_live(&project, &pipelines)?,
            None => pipelines
                .iter()
                .map(|planned| backtest::run_on_own_files(planned, arrival, &self.resources))
                .collect::<Result<_>>()?,
        };
        outcomes.iter().for_each(Outcome::summarize);
        let mut set_aside = SetAside::default();
        outcomes.iter().for_each(|outcome| set_aside.add(&outcome.name, &outcome.stats));
        let letters = match (&self.output, &pipelines[..]) {
            (Some(folder), _) => folder.join(format!("{DEAD_LETTERS}.jsonl")).display().to_string(),
            (None, _) if reads_topics => {
                set_aside.mention("`weir dead-letters` counts them");
                return conclude(outcomes);
            }
            (None, [only]) => backtest::own_dead_letters(&only.name),
            (None, _) => backtest::own_dead_letters("<pipeline>"),
        };
        set_aside.conclude(conclude(outcomes), &format!("see {letters}"))
    }

    fn run_live(&self, project: &Project, pipelines: &[Planned]) -> Result<Vec<Outcome>> {
        let states =
            self.live.state_dir.clone().unwrap_or(project.root.clone().unwrap_or_default().join("state"));
        let prefix = project.settings.text("topic_prefix")?;
        let watched =
            Watched(pipelines.iter().map(|planned| (planned.name.clone(), Arc::default())).collect());
        let tasks = pipelines.iter().zip(watched.0.iter()).map(|(planned, (name, monitor))| {
            let (state, watcher) = (states.join(format!("{prefix}{name}")), Arc::clone(monitor));
            Task {
                name: name.clone(),
                monitor: Arc::clone(monitor),
                work: Box::new(move || self.run_one(planned, &state, watcher)),
            }
        });
        let tasks = tasks.collect();
        metrics::serve(self.live.metrics_listen, watched.clone())?;
        on_stop_signal(move || watched.0.iter().for_each(|(_, monitor)| monitor.stop()))?;
        supervise(tasks, &|| None)
    }

    fn run_one(&self, planned: &Planned, state: &Path, monitor: Arc<Monitor>) -> Result<Ending> {
        let live = &self.live;
        let disk = Directory::lock(state)
            .with_context(|| format!("cannot use the state folder {}", state.display()))?;
        let connections = planned.tables.connect(live.skip_gaps)?;
        let arrival = if live.until_caught_up { Arrival::UntilCaughtUp } else { Arrival::Live };
        let recovery = match (live.start_over, live.rebuild) {
            (true, _) => Recovery::StartOver,
            (_, true) => Recovery::Rebuild,
            _ => Recovery::Resume,
        };
        let config = Config {
            recovery,
            checkpoint_interval: live.checkpoint_interval,
            ..self.resources.config(&planned.name, arrival)
        };
        let wiring = Wiring {
            inputs: connections.inputs,
            lookups: connections.lookups,
            outputs: connections.outputs,
            dead_letters: connections.dead_letters,
            committers: connections.committers,
            disk: Some(Box::new(disk)),
            wall: Arc::new(SystemWall),
            monitor,
        };
        tracing::info!(pipeline = planned.name, state = %state.display(), "starting");
        Ok(Job { pipeline: planned.pipeline.clone(), config, wiring }.run()?)
    }
}
