//! `weir deploy`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use chrono::{DateTime, Utc};
use weir_arroyo::{Client, Deployer, Error, Outcome, Request, Translation};
use weir_engine::format_time;
use weir_project::{Planned, Project};
use weir_tools::arroyo::{topic_partitions, translate};

use crate::arguments::Overrides;

const CHECKPOINT_INTERVALS: std::ops::RangeInclusive<Duration> =
    Duration::from_secs(1)..=Duration::from_secs(86_400);

/// Run pipelines on an Arroyo cluster; safe to repeat
///
/// A changed pipeline replaces its old job, and a stopped or failed one goes on from its checkpoint.
/// `weir relay` must run with the same files and settings. If Arroyo has an API key, set
/// WEIR_ARROYO_TOKEN.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir deploy pipelines/*.sql --arroyo http://127.0.0.1:5115
  weir deploy pipelines/hot_keys.sql --dry-run")]
pub struct Args {
    /// The pipelines' SQL files
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Arroyo's API, as in http://127.0.0.1:5115
    #[arg(long, value_name = "URL", required_unless_present = "dry_run")]
    arroyo: Option<String>,

    /// Print the SQL for Arroyo, and touch no service
    #[arg(long, conflicts_with_all = ["status", "stop"])]
    dry_run: bool,

    /// Show how the jobs are doing, and fail unless all run
    #[arg(long, conflicts_with_all = ["stop", "Start"])]
    status: bool,

    /// Stop the jobs with a checkpoint
    #[arg(long, conflicts_with = "Start")]
    stop: bool,

    /// How long Arroyo may take to compile, start or stop a job
    #[arg(long, value_name = "TIME", default_value = "15m", value_parser = humantime::parse_duration)]
    timeout: Duration,

    #[command(flatten)]
    overrides: Overrides,

    #[command(flatten)]
    start: Start,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Starting")]
struct Start {
    /// Copies of each operator; no fewer than a source has partitions [default: that many]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    parallelism: Option<u16>,

    /// On a first deployment, write only windows that end after TIME (RFC 3339), and read just the
    /// history that they need
    #[arg(long, value_name = "TIME")]
    since: Option<DateTime<Utc>>,

    /// How often Arroyo saves its state
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    checkpoint_interval: Duration,
}

/// How a job stands after the command.
struct Report {
    is_running: bool,
    text: String,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let project = self.overrides.open_pipelines(&self.files)?;
        let pipelines = project.plan_all()?;
        let translations =
            pipelines.iter().map(|planned| translate(&project, planned)).collect::<Result<Vec<_>>>()?;
        let request = self.request(&project)?;
        let Some(url) = self.arroyo.as_ref().filter(|_| !self.dry_run) else {
            for (planned, translation) in pipelines.iter().zip(&translations) {
                print_sql(planned, translation, &request)?;
            }
            return Ok(());
        };
        let mut out = std::io::stdout();
        let token = std::env::var("WEIR_ARROYO_TOKEN").ok().filter(|token| !token.is_empty());
        let deployer = Deployer { client: Client::new(url, token, self.timeout)?, timeout: self.timeout };
        let mut not_running = Vec::new();
        for (planned, translation) in pipelines.iter().zip(&translations) {
            let Report { is_running, text } =
                self.act(&deployer, translation, &request).map_err(|error| match error {
                    Error::Sql(error) => planned.file.explain(&error),
                    other => anyhow::Error::new(other).context(planned.name.clone()),
                })?;
            writeln!(out, "{}: {text}", planned.name)?;
            if is_running && !Deployer::is_relayed(&translation.route)? {
                writeln!(out, "  nothing flows until `weir relay {}` runs", planned.file.path.display())?;
            }
            if !is_running {
                not_running.push(planned.name.as_str());
            }
        }
        if self.status && !not_running.is_empty() {
            bail!("not running: {}", not_running.join(", "));
        }
        Ok(())
    }

    fn request(&self, project: &Project) -> Result<Request> {
        let Start { parallelism, since, checkpoint_interval } = self.start;
        if !CHECKPOINT_INTERVALS.contains(&checkpoint_interval) {
            bail!("Arroyo takes a --checkpoint-interval from 1s to 1d");
        }
        let nanoseconds = |time: DateTime<Utc>| time.timestamp_nanos_opt().filter(|&time| time > 0);
        Ok(Request {
            parallelism: parallelism.map(usize::from),
            checkpoint_interval,
            since_ns: since
                .map(|time| nanoseconds(time).context("--since is from 1970 to 2261"))
                .transpose()?,
            partitions: topic_partitions(project)?,
        })
    }

    fn act(
        &self,
        deployer: &Deployer,
        translation: &Translation,
        request: &Request,
    ) -> Result<Report, Error> {
        if self.stop {
            let text = if deployer.stop(&translation.route)? { "stopped" } else { "not deployed" };
            return Ok(Report { is_running: false, text: text.to_owned() });
        }
        if !self.status {
            let text = match deployer.deploy(translation, request)? {
                Outcome::Unchanged => "unchanged and running",
                Outcome::Started => "started",
                Outcome::Resumed => "resumed from its checkpoint",
                Outcome::Replaced => "replaced",
            };
            return Ok(Report { is_running: true, text: text.to_owned() });
        }
        let Some(status) = deployer.status(translation)? else {
            return Ok(Report { is_running: false, text: "not deployed".to_owned() });
        };
        let mut text = format!("{} as {} at parallelism {}", status.state, status.id, status.parallelism);
        if let Some(time_ns) = status.progress_ns {
            text += &format!(", past {}", format_time(time_ns));
        }
        if !status.is_current {
            text += "\n  the file or its settings have changed since it was deployed";
        }
        if let Some(problem) = &status.problem {
            text += &format!("\n  last error: {problem}");
        }
        Ok(Report { is_running: status.state == "Running", text })
    }
}

fn print_sql(planned: &Planned, translation: &Translation, request: &Request) -> Result<()> {
    let parallelism = request.parallelism.unwrap_or(request.partitions);
    let sql = translation.sql(parallelism, request.since_ns).map_err(|error| planned.file.explain(&error))?;
    let udfs = Vec::from_iter(translation.udfs.iter().map(|udf| udf.name.as_str()));
    let udfs = if udfs.is_empty() { "none".to_owned() } else { udfs.join(", ") };
    Ok(writeln!(std::io::stdout(), "-- {}; UDFs: {udfs}\n\n{sql}", planned.name.escape_debug())?)
}
