//! `weir demo`.

mod live;

use std::collections::BTreeMap;
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use weir_engine::Arrival;
use weir_traffic::{Incident, Shape, Stream, Traffic};

use super::generate::write_file;
use crate::backtest::{self, Inputs};
use crate::logging::count;
use crate::project::Project;
use crate::settings::Overrides;
use crate::supervisor::{Resources, conclude};

const SPAN_SECONDS: i64 = 120;

/// Run the four jobs on generated traffic with planted incidents; needs no service
#[derive(clap::Args)]
pub struct Args {
    /// Another seed gives other traffic
    #[arg(long, default_value = "1")]
    seed: u64,

    /// Keep the traffic and the results in DIR
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// Keep the traffic coming and show the results in the console, until interrupted
    #[arg(long, conflicts_with = "output")]
    serve: bool,

    /// Where the console listens
    #[arg(long, value_name = "ADDR", requires = "serve", default_value = super::serve::DEFAULT_ADDRESS)]
    listen: SocketAddr,

    #[command(flatten)]
    overrides: Overrides,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if self.serve {
            return live::run(&Project::shipped(&self.overrides)?, self.seed, self.listen);
        }
        let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
        let folder = self.output.as_deref().unwrap_or(scratch.path());
        let pipelines = Project::shipped(&self.overrides)?.plan_all()?;
        let mut out = std::io::stdout().lock();
        writeln!(
            out,
            "Generating {SPAN_SECONDS} seconds of web requests, logins, rewards and trades, with incidents planted."
        )?;
        let start_ms = (chrono::Utc::now().timestamp() / 60 * 60 - SPAN_SECONDS) * 1000;
        let (mut incidents, mut inputs, mut events) = (Vec::new(), Vec::new(), 0);
        for stream in Stream::ALL {
            let rate = stream.default_rate();
            let shape = Shape {
                seed: self.seed,
                start_ms,
                events: (rate * SPAN_SECONDS as f64) as u64,
                rate,
                keys: None,
                incidents: true,
            };
            let traffic = Traffic::new(stream, &shape)?;
            incidents.extend_from_slice(traffic.incidents());
            inputs.push(format!("{}={}", stream.name(), write_file(traffic, stream, folder)?.display()));
            events += shape.events;
        }
        let started = Instant::now();
        let inputs = Inputs::new(&inputs, &pipelines)?;
        conclude(backtest::run(&pipelines, &inputs, folder, Arrival::RowByRow, &Resources::default())?)?;
        writeln!(
            out,
            "The four shipped pipelines read {} events in {:.1} s.\n",
            count(events),
            started.elapsed().as_secs_f64()
        )?;
        let mut missed = 0;
        for incident in &incidents {
            let findings = findings(incident, &rows(folder, incident.result)?);
            writeln!(out, "{}: {}", incident.title, incident.story)?;
            findings.iter().try_for_each(|finding| writeln!(out, "  caught  {finding}"))?;
            writeln!(out, "{}", if findings.is_empty() { "  MISSED\n" } else { "" })?;
            missed += usize::from(findings.is_empty());
        }
        let alerts = [rows(folder, "login_alerts")?, rows(folder, "risk_alerts")?].concat();
        let false_alarms = alerts
            .iter()
            .filter(|alert| incidents.iter().all(|incident| alert["subject"] != incident.subject))
            .count();
        writeln!(
            out,
            "Caught {} of {} incidents, with {false_alarms} alerts about anyone else.",
            incidents.len() - missed,
            incidents.len()
        )?;
        if missed > 0 && self.overrides.assignments.is_empty() {
            bail!("the pipelines missed an incident; WEIR_* variables may have changed their thresholds");
        }
        Ok(writeln!(out, "Next: `weir init my-project` writes these pipelines out for you to change.")?)
    }
}

fn rows(folder: &Path, table: &str) -> Result<Vec<Value>> {
    let text = std::fs::read_to_string(folder.join(format!("{table}.jsonl")))?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}

/// What the result rows say about the incident's subject.
fn findings(incident: &Incident, rows: &[Value]) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let clock = |value: &Value| text(value).get(11..19).unwrap_or_default().to_owned();
    let about = |column: &'static str| rows.iter().filter(move |row| row[column] == incident.subject);
    match incident.result {
        "hot_keys" => Vec::from_iter(
            about("key").filter(|row| row["rank"] == 1).max_by_key(|row| row["hits"].as_i64()).map(|row| {
                format!(
                    "{}  hot_keys: {} ranks first with {} hits, and needs {} replicas",
                    clock(&row["window_end"]),
                    incident.subject,
                    row["hits"],
                    row["replicas"]
                )
            }),
        ),
        "index_prices" => Vec::from_iter(about("symbol").find(|row| row["clamped"] != 0).map(|row| {
            let (time, price) = (clock(&row["window_end"]), row["price"].as_f64().unwrap_or_default());
            format!(
                "{time}  index_prices: {} of {} sources clamped, holding {} at {price:.4}",
                row["clamped"], row["sources"], incident.subject
            )
        })),
        _ => {
            let mut first_by_rule = BTreeMap::new();
            for row in about("subject") {
                first_by_rule.entry(text(&row["rule"])).or_insert(row);
            }
            let mut findings = Vec::from_iter(first_by_rule.into_iter().map(|(rule, row)| {
                let action = match &row["restrict_until"] {
                    Value::Null => "alert only".to_owned(),
                    until => format!("restricted until {}", text(until)),
                };
                format!(
                    "{}  {rule}: {} at value {}, {action}",
                    clock(&row["window_end"]),
                    incident.subject,
                    row["value"]
                )
            }));
            findings.sort();
            findings
        }
    }
}
