//! A pipeline's condition in brief, as health endpoints give it.

use serde::{Deserialize, Serialize};

use crate::stats::{Counts, PartitionStats, Phase, Rebuild, Stats};
use crate::time::END;
use crate::wall::{SystemWall, Wall, format_time};

/// What a process of an earlier version does not say is left empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PipelineHealth {
    pub pipeline: String,
    /// starting, standby, rebuilding, running, ended or failed.
    pub phase: String,
    /// leader or standby, if it is either.
    pub role: Option<String>,
    pub error: Option<String>,
    pub waiting_for: Vec<String>,
    pub lag: i64,
    pub watermark: Option<String>,
    pub clock: Option<String>,
    /// The partition whose rows the clock waits for.
    pub clock_held_by: Option<Holder>,
    pub read: u64,
    pub dead_letters: u64,
    pub state_bytes: usize,
    pub rebuild: Option<Rebuild>,
    #[serde(default)]
    pub withheld: Vec<Withheld>,
    #[serde(default)]
    pub sinks: Vec<SinkHealth>,
    #[serde(default)]
    pub is_outbox_full: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Holder {
    pub table: String,
    pub partition: i32,
    pub lag: Option<i64>,
    pub has_given_rows: bool,
}

/// Results that a rebuild could not find all rows for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Withheld {
    pub view: String,
    /// None for good.
    pub until: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SinkHealth {
    pub sink: String,
    pub backlog_rows: usize,
    pub backlog_seconds: i64,
    /// Why it takes no rows.
    pub down: Option<String>,
}

impl PipelineHealth {
    pub fn of(pipeline: &str, stats: &Stats) -> Self {
        let (phase, error) = match &stats.phase {
            Phase::Starting => ("starting", None),
            Phase::Standby => ("standby", None),
            Phase::Rebuilding => ("rebuilding", None),
            Phase::Running => ("running", None),
            Phase::Ended => ("ended", None),
            Phase::Failed(error) => ("failed", Some(error.clone())),
        };
        let mut records = Counts::default();
        stats.records.values().for_each(|counts| records += *counts);
        let down = stats.services.iter().filter(|(_, service)| service.down.is_some());
        let holder = |((table, partition), of): (&(String, i32), &PartitionStats)| Holder {
            table: table.clone(),
            partition: *partition,
            lag: of.lag,
            has_given_rows: of.watermark_ns.is_some(),
        };
        let withheld = stats.withheld.iter().map(|(view, &until_ns)| Withheld {
            view: view.clone(),
            until: (until_ns != END).then(|| format_time(until_ns)),
        });
        let sinks = stats.backlogs.iter().map(|(sink, backlog)| SinkHealth {
            sink: sink.clone(),
            backlog_rows: backlog.rows,
            backlog_seconds: backlog.age_ns(SystemWall.now_ns()) / 1_000_000_000,
            down: stats.services.get(sink).and_then(|service| service.down.clone()),
        });
        Self {
            pipeline: pipeline.to_owned(),
            phase: phase.to_owned(),
            role: if stats.is_leader() { Some("leader") } else { Some(phase).filter(|&of| of == "standby") }
                .map(str::to_owned),
            error,
            waiting_for: down.map(|(name, _)| name.clone()).collect(),
            lag: stats.partitions.values().filter_map(|partition| partition.lag).sum(),
            watermark: stats.watermark_ns.or(stats.clock_ns).map(format_time),
            clock: stats.clock_ns.map(format_time),
            clock_held_by: stats.partitions.iter().find(|(_, partition)| partition.holds_clock).map(holder),
            read: records.read,
            dead_letters: records.late + records.rejected + stats.lost_results,
            state_bytes: stats.state_bytes,
            rebuild: stats.rebuild,
            withheld: withheld.collect(),
            sinks: sinks.collect(),
            is_outbox_full: stats.is_outbox_full(),
        }
    }
}
