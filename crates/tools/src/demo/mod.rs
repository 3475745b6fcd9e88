//! The shipped pipelines on generated traffic, with incidents planted. No service is needed.

mod callers;
mod findings;
mod live;
mod paced;
mod sinks;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;
use weir_engine::Arrival;
use weir_project::{Planned, Resources};
use weir_traffic::{Incident, Shape, Stream, Traffic};

use self::findings::findings;
pub use self::live::LiveDemo;
use crate::backtest::{Backtest, TableInput};
use crate::generate::write_file;
use crate::reporter::Reporter;
use crate::supervisor::conclude;

pub const SPAN_SECONDS: i64 = 120;

pub struct Score {
    pub events: u64,
    /// For the pipelines to read the events.
    pub took: Duration,
    pub catches: Vec<Catch>,
    /// Alerts about anyone but the subjects of the incidents.
    pub false_alarms: usize,
}

pub struct Catch {
    pub incident: Incident,
    /// Empty if the incident was missed.
    pub findings: Vec<String>,
}

#[derive(Default)]
struct Generated {
    inputs: Vec<TableInput>,
    incidents: Vec<Incident>,
    events: u64,
}

/// Keeps the traffic and the results in `output`, if there is one.
pub fn run(
    pipelines: &[Planned],
    seed: u64,
    output: Option<&Path>,
    reporter: &mut dyn Reporter,
) -> Result<Score> {
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    let folder = output.unwrap_or(scratch.path());
    let Generated { inputs, incidents, events } = generate(seed, folder)?;

    let started = Instant::now();
    let backtest = Backtest { arrival: Arrival::RowByRow, resources: Resources::default() };
    conclude(backtest.run(pipelines, &[], &inputs, folder, reporter)?)?;
    let took = started.elapsed();

    let mut alerts = [rows(folder, "login_alerts")?, rows(folder, "risk_alerts")?].concat();
    alerts.retain(|alert| incidents.iter().all(|incident| alert["subject"] != incident.subject));
    let mut catches = Vec::new();
    for incident in incidents {
        let findings = findings(&incident, &rows(folder, incident.result)?);
        catches.push(Catch { incident, findings });
    }
    Ok(Score { events, took, catches, false_alarms: alerts.len() })
}

fn generate(seed: u64, folder: &Path) -> Result<Generated> {
    let start_ms = (chrono::Utc::now().timestamp() / 60 * 60 - SPAN_SECONDS) * 1000;
    let mut generated = Generated::default();
    for stream in Stream::ALL {
        let rate = stream.default_rate();
        let events = (rate * SPAN_SECONDS as f64) as u64;
        let traffic =
            Traffic::new(stream, &Shape { seed, start_ms, events, rate, keys: None, incidents: true })?;
        generated.incidents.extend_from_slice(traffic.incidents());
        generated.events += events;
        let place = write_file(traffic, stream, folder)?.display().to_string();
        generated.inputs.push(TableInput { table: Some(stream.name().to_owned()), place });
    }
    Ok(generated)
}

fn rows(folder: &Path, table: &str) -> Result<Vec<Value>> {
    let text = std::fs::read_to_string(folder.join(format!("{table}.jsonl")))?;
    Ok(text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?)
}
