//! A pipeline's condition in brief, as health endpoints give it.

use serde::{Deserialize, Serialize};

use crate::stats::{Counts, Phase, Stats};
use crate::wall::format_time;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PipelineHealth {
    pub pipeline: String,
    /// starting, rebuilding, running, ended or failed.
    pub phase: String,
    pub error: Option<String>,
    pub waiting_for: Vec<String>,
    pub lag: i64,
    pub watermark: Option<String>,
    pub read: u64,
    pub dead_letters: u64,
    pub state_bytes: usize,
}

impl PipelineHealth {
    pub fn of(pipeline: &str, stats: &Stats) -> Self {
        let (phase, error) = match &stats.phase {
            Phase::Starting => ("starting", None),
            Phase::Rebuilding => ("rebuilding", None),
            Phase::Running => ("running", None),
            Phase::Ended => ("ended", None),
            Phase::Failed(error) => ("failed", Some(error.clone())),
        };
        let mut records = Counts::default();
        stats.records.values().for_each(|counts| records += *counts);
        Self {
            pipeline: pipeline.to_owned(),
            phase: phase.to_owned(),
            error,
            waiting_for: stats
                .services
                .iter()
                .filter(|(_, service)| service.down.is_some())
                .map(|(name, _)| name.clone())
                .collect(),
            lag: stats.partitions.values().filter_map(|partition| partition.lag).sum(),
            watermark: stats.watermark_ns.or(stats.clock_ns).map(format_time),
            read: records.read,
            dead_letters: records.late + records.rejected + stats.lost_results,
            state_bytes: stats.state_bytes,
        }
    }
}
