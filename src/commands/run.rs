//! `weir run`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use weir_engine::{Arrival, DEAD_LETTERS, Recovery};
use weir_project::{Planned, Project};
use weir_tools::backtest::{Backtest, own_dead_letters};
use weir_tools::live;
use weir_tools::supervisor::{Outcome, conclude};

use crate::arguments::{Overrides, Resources, table_inputs};
use crate::foreground;
use crate::output::progress::StderrReporter;
use crate::output::set_aside::SetAside;
use crate::output::summary::summarize;

/// Run pipelines against their services, or backtest pipelines and checks on files
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir run pipelines/login_anomalies.sql pipelines/risk_checks.sql
  weir run pipelines/hot_keys.sql --input access_log=access.log --output results --set hot_min_hits=20
  weir run checks/reward.sql --input claim=rewards.jsonl --output results")]
pub struct Args {
    /// The SQL files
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
    /// Where checkpoints are kept, in a folder per pipeline: a path, or a URL such as s3://bucket/weir.
    /// A second process on the same state is a standby [default: state, beside weir.toml]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,

    /// Where copies of a state in an object store are kept [default: state/.cache, beside weir.toml]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// Stop at the end offsets seen at the start, and close every window. The state is then finished
    #[arg(long)]
    until_caught_up: bool,

    /// Refill what the saved state no longer fits, by reading its rows again from Kafka
    #[arg(long, conflicts_with = "start_over")]
    rebuild: bool,

    /// Write the results that a rebuild could not find all rows for, instead of withholding them
    #[arg(long)]
    publish_incomplete: bool,

    /// Discard the saved state and begin anew. Every result is written again, and may replace a stored one
    #[arg(long)]
    start_over: bool,

    /// Go on when Kafka has deleted records that were not read yet
    #[arg(long)]
    skip_gaps: bool,

    /// How often state is saved and results are committed to Kafka and ClickHouse
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = humantime::parse_duration)]
    checkpoint_interval: Duration,

    /// How far one pipeline's sinks may fall behind, on disk, before it waits for them
    #[arg(long, value_name = "SIZE", default_value = "1GiB")]
    outbox_limit: ByteSize,

    /// Where /metrics, /health and /ready are served [default: 127.0.0.1:9464, or a free port]
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<SocketAddr>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let project = self.overrides.open(&self.files)?;
        let pipelines = project.plan_all()?;
        if let Some(check) = project.checks.first().filter(|_| self.output.is_none()) {
            bail!(
                "{} is a check, which `weir serve` runs; to backtest it, add --input and --output",
                check.path.display()
            );
        }
        let mut sources = pipelines.iter().flat_map(|planned| &planned.tables.sources);
        if self.output.is_none() && sources.any(|source| source.kafka().is_some()) {
            self.run_live(&project, &pipelines)
        } else {
            self.run_on_files(&project, &pipelines)
        }
    }

    fn run_live(&self, project: &Project, pipelines: &[Planned]) -> Result<()> {
        if self.as_stream {
            bail!("--as-stream is for files; add --input and --output");
        }
        let options = live::Options {
            state_dir: self.live.state_dir.clone(),
            cache_dir: self.live.cache_dir.clone(),
            publishes_incomplete: self.live.publish_incomplete,
            outbox_limit_bytes: usize::try_from(self.live.outbox_limit.as_u64()).unwrap_or(usize::MAX),
            arrival: if self.live.until_caught_up { Arrival::UntilCaughtUp } else { Arrival::Live },
            recovery: self.live.recovery(),
            skip_gaps: self.live.skip_gaps,
            checkpoint_interval: self.live.checkpoint_interval,
            resources: self.resources.limits(),
        };
        let outcomes = foreground::run(live::tasks(project, pipelines, &options)?, self.live.metrics_listen)?;
        report(&outcomes).mention("`weir dead-letters` counts them");
        conclude(outcomes)
    }

    fn run_on_files(&self, project: &Project, pipelines: &[Planned]) -> Result<()> {
        let plan_check = |file| project.plan_check(file, &project.settings, project.settings.lists()?);
        let checks = project.checks.iter().map(plan_check).collect::<Result<Vec<_>>>()?;
        let arrival = if self.as_stream { Arrival::RowByRow } else { Arrival::Complete };
        let backtest = Backtest { arrival, resources: self.resources.limits() };
        let mut reporter = StderrReporter::new();
        let outcomes = match &self.output {
            Some(folder) => {
                backtest.run(pipelines, &checks, &table_inputs(&self.input), folder, &mut reporter)?
            }
            None => pipelines
                .iter()
                .map(|planned| backtest.run_on_own_files(planned, &mut reporter))
                .collect::<Result<_>>()?,
        };
        let letters = match (&self.output, pipelines) {
            (Some(folder), _) => folder.join(format!("{DEAD_LETTERS}.jsonl")).display().to_string(),
            (None, [only]) => own_dead_letters(&only.name),
            (None, _) => own_dead_letters("<pipeline>"),
        };
        let set_aside = report(&outcomes);
        set_aside.conclude(conclude(outcomes), &format!("see {letters}"))
    }
}

impl Live {
    fn recovery(&self) -> Recovery {
        if self.start_over {
            Recovery::StartOver
        } else if self.rebuild {
            Recovery::Rebuild
        } else {
            Recovery::Resume
        }
    }
}

/// Summarizes each pipeline, and returns what is left for the last line.
fn report(outcomes: &[Outcome]) -> SetAside {
    let mut set_aside = SetAside::default();
    for outcome in outcomes {
        summarize(outcome);
        set_aside.add(&outcome.name, &outcome.stats);
    }
    set_aside
}
