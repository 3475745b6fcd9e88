//! `weir compare`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;
use weir_connectors::alerts::Reviews;
use weir_tools::compare::{Comparison, Difference, ReviewSource, read_reviews, versions};

use crate::arguments::{Overrides, Resources, table_inputs, time_ms};
use crate::output::comparison::describe;
use crate::output::logging;
use crate::output::progress::StderrReporter;
use crate::output::set_aside::SetAside;

/// Show the alerts or denials that a change would gain and lose; writes to no sink
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir compare old.sql pipelines/login_anomalies.sql --input logins=yesterday.jsonl.gz
  weir compare pipelines/login_anomalies.sql --vary max_networks=2..6 --from 2026-01-01T00:00:00Z
  weir compare checks/reward.sql --vary daily_cap=500000,2000000 --input claim=rewards.csv")]
pub struct Args {
    /// Two versions of a pipeline or a check, the earlier first. With --vary, one
    #[arg(required = true, num_args = 1..=2, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Hold these values of a setting against its present one: 2,3,5 or 2..6 or 0..100:25
    #[arg(long, value_name = "NAME=VALUES")]
    vary: Option<String>,

    /// Read a table from a file. Without this, all that its topic holds is read
    #[arg(long, value_name = "TABLE=PATH", num_args = 1..)]
    input: Vec<String>,

    /// Look only at results from this time on
    #[arg(long, value_name = "TIME", value_parser = time_ms)]
    from: Option<i64>,

    /// Look only at results before this time
    #[arg(long, value_name = "TIME", value_parser = time_ms)]
    to: Option<i64>,

    /// Hold the changes against the reviews in ClickHouse, as is done over topics, or in an export of them
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    reviews: Option<Option<PathBuf>>,

    /// How many to show of what is gained, and of what is lost
    #[arg(long, value_name = "N", default_value = "5")]
    examples: usize,

    #[arg(long, value_enum, default_value = "text")]
    format: Format,

    #[command(flatten)]
    overrides: Overrides,

    #[command(flatten)]
    resources: Resources,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let project = self.overrides.open(&self.files)?;
        let versions = versions(&project, self.vary.as_deref())?;
        let (base, is_check) = (&versions[0], versions[0].is_check);
        let reviews = match &self.reviews {
            _ if is_check && self.reviews.is_some() => {
                anyhow::bail!("reviews are of alerts, and a check raises none")
            }
            Some(file) => Some(read_reviews(
                &file.clone().map_or(ReviewSource::ClickHouse, ReviewSource::File),
                &base.settings,
            )?),
            None if self.input.is_empty() && !is_check => {
                read_reviews(&ReviewSource::ClickHouse, &base.settings)
                    .inspect_err(|error| logging::warn(&format!("past reviews are left out: {error:#}")))
                    .ok()
            }
            None => None,
        };
        let times_ms = self.from.unwrap_or(i64::MIN)..self.to.unwrap_or(i64::MAX);
        let mut comparison =
            Comparison::new(&project, table_inputs(&self.input), times_ms, self.resources.limits())?;
        let (mut reporter, mut set_aside) = (StderrReporter::new(), SetAside::default());
        let mut run = |version: &weir_tools::compare::Version| {
            let ran = comparison.run(version, &mut reporter).with_context(|| version.label.clone())?;
            set_aside.add(&version.label, &ran.stats);
            anyhow::Ok(ran.findings)
        };
        let (before, no_reviews, mut out) = (run(base)?, Reviews::default(), std::io::stdout());
        for version in &versions[1..] {
            let difference = Difference::between(
                &before,
                &run(version)?,
                reviews.as_ref().unwrap_or(&no_reviews),
                self.examples,
            );
            if self.format == Format::Json {
                let mut line = json!(difference);
                (line["before"], line["after"]) = (json!(base.label), json!(version.label));
                writeln!(out, "{line}")?;
            } else {
                let noun = if is_check { "denials" } else { "alerts" };
                let text = describe(&difference, noun, reviews.is_some());
                writeln!(out, "From {} to {}\n\n{text}", base.label, version.label)?;
            }
        }
        if self.format == Format::Text && reviews.is_none() && !is_check {
            writeln!(out, "--reviews would show how these sit with past reviews.")?;
        }
        set_aside.conclude(Ok(()), "a backtest writes them to its dead letters")
    }
}
