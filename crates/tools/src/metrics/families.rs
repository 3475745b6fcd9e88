//! Every metric, and how it is read from a job's statistics.

use prometheus_client::metrics::MetricType;
use weir_engine::{Backlog, PartitionStats, Phase, SinkStats, Stats, SystemWall, Wall};

pub struct Family {
    pub name: &'static str,
    pub kind: MetricType,
    pub help: &'static str,
    pub samples: fn(&Stats) -> Vec<Sample>,
}

pub struct Sample {
    /// Names and values, besides the pipeline's.
    pub labels: Vec<(&'static str, String)>,
    pub value: f64,
}

pub const FAMILIES: &[Family] = &[
    gauge("up", "1 unless the pipeline has failed", |stats| {
        one(Some(flag(!matches!(stats.phase, Phase::Failed(_)))))
    }),
    gauge("leader", "1 if this process runs the pipeline, and 0 if it stands by", |stats| {
        one(Some(flag(stats.is_leader())))
    }),
    gauge("rebuilding", "1 while records are read again to fill the state", |stats| {
        one(Some(flag(stats.rebuild.is_some() || stats.phase == Phase::Rebuilding)))
    }),
    gauge(
        "incomplete_until_seconds",
        "Event time up to which results are withheld after a rebuild",
        |stats| one(stats.withheld.values().copied().max().map(seconds)),
    ),
    counter("records_read", "Records read", |stats| {
        stats.records.iter().map(|(table, counts)| of_table(table, counts.read)).collect()
    }),
    counter("records", "Records by outcome", records_by_outcome),
    counter("results", "Rows produced for a sink", |stats| {
        stats.results.iter().map(|(table, rows)| of_table(table, *rows)).collect()
    }),
    counter("lost_results", "Result rows sent to the dead letters", |stats| {
        one(Some(stats.lost_results as f64))
    }),
    gauge("partition_lag", "Offsets not yet read", |stats| partitions(stats, |of| Some(of.lag? as f64))),
    gauge("partition_watermark_seconds", "Event time that a partition has reached", |stats| {
        partitions(stats, |of| of.watermark_ns.map(seconds))
    }),
    gauge("partition_holds_clock", "1 for the slowest partition", |stats| {
        partitions(stats, |of| Some(flag(of.holds_clock)))
    }),
    gauge("partition_idle", "1 if read to its end and silent", |stats| {
        partitions(stats, |of| Some(flag(of.idle)))
    }),
    gauge("partition_lagging", "1 if its rows are dated too far in the past to hold the clock", |stats| {
        partitions(stats, |of| Some(flag(of.lagging)))
    }),
    gauge("partition_paused", "1 if waiting for slower partitions", |stats| {
        partitions(stats, |of| Some(flag(of.paused)))
    }),
    gauge("clock_seconds", "Event time up to which windows close", |stats| one(stats.clock_ns.map(seconds))),
    gauge("watermark_seconds", "Event time that rows have reached", |stats| {
        one(stats.watermark_ns.map(seconds))
    }),
    counter("revising_rows", "Rows that reached a window after it had closed, and counted", |stats| {
        one(Some(stats.revising_rows as f64))
    }),
    gauge("state_bytes", "State in memory", |stats| one(Some(stats.state_bytes as f64))),
    gauge("state_disk_bytes", "State on disk", |stats| one(Some(stats.state_disk_bytes as f64))),
    counter("checkpoints", "Checkpoints saved", |stats| one(Some(stats.checkpoints as f64))),
    gauge("checkpoint_age_seconds", "Time since everything was saved and delivered", |stats| {
        one(stats.delivered_at_ns().map(|at_ns| seconds(SystemWall.now_ns() - at_ns)))
    }),
    counter("sink_writes", "Successful writes to a service", |stats| services(stats, |of| of.writes as f64)),
    counter("sink_write_seconds", "Time those writes took", |stats| {
        services(stats, |of| of.busy.as_secs_f64())
    }),
    counter("sink_retries", "Failed attempts to reach a service", |stats| {
        services(stats, |of| of.retries as f64)
    }),
    gauge("sink_down", "1 while the pipeline waits for a service", |stats| {
        services(stats, |of| flag(of.down.is_some()))
    }),
    gauge("sink_backlog_rows", "Rows that wait for a sink in the outbox", |stats| {
        backlogs(stats, |of| of.rows as f64)
    }),
    gauge("sink_backlog_age_seconds", "How long the oldest of those has waited", |stats| {
        backlogs(stats, |of| seconds(of.age_ns(SystemWall.now_ns())))
    }),
    counter("sink_restores", "Times that a sink had lost data, which was then written again", |stats| {
        stats
            .backlogs
            .keys()
            .map(|sink| of_sink(sink, stats.restores.get(sink).copied().unwrap_or(0) as f64))
            .collect()
    }),
    gauge("outbox_bytes", "What waits for all sinks", |stats| {
        one(stats.is_leader().then(|| stats.outbox_bytes() as f64))
    }),
    gauge("outbox_limit_bytes", "With this much in the outbox, nothing is read", |stats| {
        one(stats.is_leader().then_some(stats.outbox_limit_bytes as f64))
    }),
];

const fn gauge(name: &'static str, help: &'static str, samples: fn(&Stats) -> Vec<Sample>) -> Family {
    Family { name, kind: MetricType::Gauge, help, samples }
}

const fn counter(name: &'static str, help: &'static str, samples: fn(&Stats) -> Vec<Sample>) -> Family {
    Family { name, kind: MetricType::Counter, help, samples }
}

fn records_by_outcome(stats: &Stats) -> Vec<Sample> {
    let mut samples = Vec::new();
    for (table, counts) in &stats.records {
        let outcomes = [
            ("accepted", counts.accepted),
            ("late", counts.late),
            ("rejected", counts.rejected),
            ("tombstone", counts.tombstones),
        ];
        for (outcome, count) in outcomes {
            let labels = vec![("table", table.clone()), ("outcome", outcome.to_owned())];
            samples.push(Sample { labels, value: count as f64 });
        }
    }
    samples
}

fn of_table(table: &str, count: u64) -> Sample {
    Sample { labels: vec![("table", table.to_owned())], value: count as f64 }
}

fn of_sink(sink: &str, value: f64) -> Sample {
    Sample { labels: vec![("sink", sink.to_owned())], value }
}

fn backlogs(stats: &Stats, value: fn(&Backlog) -> f64) -> Vec<Sample> {
    stats.backlogs.iter().map(|(sink, backlog)| of_sink(sink, value(backlog))).collect()
}

fn one(value: Option<f64>) -> Vec<Sample> {
    match value {
        Some(value) => vec![Sample { labels: Vec::new(), value }],
        None => Vec::new(),
    }
}

fn partitions(stats: &Stats, value: fn(&PartitionStats) -> Option<f64>) -> Vec<Sample> {
    let mut samples = Vec::new();
    for ((table, partition), of) in &stats.partitions {
        if let Some(value) = value(of) {
            let labels = vec![("table", table.clone()), ("partition", partition.to_string())];
            samples.push(Sample { labels, value });
        }
    }
    samples
}

fn services(stats: &Stats, value: fn(&SinkStats) -> f64) -> Vec<Sample> {
    let samples = stats
        .services
        .iter()
        .map(|(service, of)| Sample { labels: vec![("service", service.clone())], value: value(of) });
    samples.collect()
}

fn flag(is_set: bool) -> f64 {
    f64::from(u8::from(is_set))
}

fn seconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e9
}
