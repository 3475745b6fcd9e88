//! `/metrics`, `/health` and `/ready` for the pipelines of this process.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::routing::get;
use axum::{Json, Router};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType::{self, Counter, Gauge};
use prometheus_client::registry::Registry;
use weir_engine::{Monitor, PartitionStats, Phase, PipelineHealth, SinkStats, Stats, SystemWall, Wall};

const DEFAULT_PORT: u16 = 9464;

#[derive(Clone)]
pub struct Watched(pub Arc<[(String, Arc<Monitor>)]>);

/// Serves until the process ends. By default, on any free port if the usual one is taken.
pub fn serve(address: Option<SocketAddr>, watched: Watched) -> Result<()> {
    let loopback = |port| SocketAddr::from(([127, 0, 0, 1], port));
    let listener = match TcpListener::bind(address.unwrap_or(loopback(DEFAULT_PORT))) {
        Err(error) if address.is_none() && error.kind() == ErrorKind::AddrInUse => {
            TcpListener::bind(loopback(0))
        }
        bound => bound,
    };
    let listener = listener.context("cannot listen for metrics; choose another --metrics-listen")?;
    listener.set_nonblocking(true)?;
    tracing::info!("metrics at http://{}/metrics", listener.local_addr()?);
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/health", get(async |State(watched)| health(&watched, |health| health.phase != "failed")))
        .route(
            "/ready",
            get(async |State(watched)| {
                health(&watched, |health| health.phase == "running" && health.waiting_for.is_empty())
            }),
        )
        .with_state(watched);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let work = move || {
        runtime.block_on(async { axum::serve(tokio::net::TcpListener::from_std(listener)?, routes).await })
    };
    std::thread::Builder::new().name("metrics".to_owned()).spawn(work)?;
    Ok(())
}

fn health(
    watched: &Watched,
    is_good: fn(&PipelineHealth) -> bool,
) -> (StatusCode, Json<Vec<PipelineHealth>>) {
    let pipelines: Vec<PipelineHealth> =
        watched.0.iter().map(|(name, monitor)| PipelineHealth::of(name, &monitor.stats())).collect();
    (
        if pipelines.iter().all(is_good) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE },
        Json(pipelines),
    )
}

async fn metrics(
    State(watched): State<Watched>,
) -> Result<([(header::HeaderName, &'static str); 1], String), StatusCode> {
    let mut registry = Registry::with_prefix("weir");
    registry.register_collector(Box::new(Reading(
        watched.0.iter().map(|(name, monitor)| (name.clone(), monitor.stats().clone())).collect(),
    )));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text))
}

#[derive(Debug)]
struct Reading(Vec<(String, Stats)>);

type Samples = Vec<(Vec<(&'static str, String)>, f64)>;
type Family = (&'static str, MetricType, &'static str, fn(&Stats) -> Samples);

const FAMILIES: &[Family] = &[
    ("up", Gauge, "1 unless the pipeline has failed", |stats| {
        one(Some(flag(!matches!(stats.phase, Phase::Failed(_)))))
    }),
    ("records_read", Counter, "Records read", |stats| {
        stats
            .records
            .iter()
            .map(|(table, counts)| (vec![("table", table.clone())], counts.read as f64))
            .collect()
    }),
    ("records", Counter, "Records by outcome", records_by_outcome),
    ("results", Counter, "Rows produced for a sink", |stats| {
        stats.results.iter().map(|(table, rows)| (vec![("table", table.clone())], *rows as f64)).collect()
    }),
    ("lost_results", Counter, "Result rows sent to the dead letters", |stats| {
        one(Some(stats.lost_results as f64))
    }),
    ("partition_lag", Gauge, "Offsets not yet read", |stats| partitions(stats, |of| Some(of.lag? as f64))),
    ("partition_watermark_seconds", Gauge, "Event time that a partition has reached", |stats| {
        partitions(stats, |of| of.watermark_ns.map(seconds))
    }),
    ("partition_holds_clock", Gauge, "1 for the slowest partition", |stats| {
        partitions(stats, |of| Some(flag(of.holds_clock)))
    }),
    ("partition_idle", Gauge, "1 if read to its end and silent", |stats| {
        partitions(stats, |of| Some(flag(of.idle)))
    }),
    ("partition_paused", Gauge, "1 if waiting for slower partitions", |stats| {
        partitions(stats, |of| Some(flag(of.paused)))
    }),
    ("clock_seconds", Gauge, "Event time up to which windows close", |stats| {
        one(stats.clock_ns.map(seconds))
    }),
    ("state_bytes", Gauge, "Window state in memory", |stats| one(Some(stats.state_bytes as f64))),
    ("checkpoints", Counter, "Checkpoints saved and delivered", |stats| one(Some(stats.checkpoints as f64))),
    ("checkpoint_age_seconds", Gauge, "Time since everything was saved and delivered", |stats| {
        one(stats.checkpoint_at_ns.map(|at_ns| seconds(SystemWall.now_ns() - at_ns)))
    }),
    ("sink_writes", Counter, "Successful writes to a service", |stats| {
        services(stats, |of| of.writes as f64)
    }),
    ("sink_write_seconds", Counter, "Time those writes took", |stats| {
        services(stats, |of| of.busy.as_secs_f64())
    }),
    ("sink_retries", Counter, "Failed attempts to reach a service", |stats| {
        services(stats, |of| of.retries as f64)
    }),
    ("sink_down", Gauge, "1 while the pipeline waits for a service", |stats| {
        services(stats, |of| flag(of.down.is_some()))
    }),
];

impl Collector for Reading {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        for (name, kind, help, samples) in FAMILIES {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for (pipeline, stats) in &self.0 {
                for (labels, value) in samples(stats) {
                    // The encoder writes label values as they are.
                    let labels = [("pipeline", pipeline.clone())].into_iter().chain(labels);
                    let escaped =
                        |text: String| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
                    let labels: Vec<_> = labels.map(|(label, text)| (label, escaped(text))).collect();
                    let mut sample = family.encode_family(&labels)?;
                    match kind {
                        Counter => sample.encode_counter::<Vec<(String, String)>, _, f64>(&value, None)?,
                        _ => sample.encode_gauge(&value)?,
                    }
                }
            }
        }
        Ok(())
    }
}

fn records_by_outcome(stats: &Stats) -> Samples {
    let outcomes = stats.records.iter().flat_map(|(table, counts)| {
        let outcomes = [
            ("accepted", counts.accepted),
            ("late", counts.late),
            ("rejected", counts.rejected),
            ("tombstone", counts.tombstones),
        ];
        outcomes.map(|(outcome, count)| {
            (vec![("table", table.clone()), ("outcome", outcome.to_owned())], count as f64)
        })
    });
    outcomes.collect()
}

fn one(value: Option<f64>) -> Samples {
    value.into_iter().map(|value| (Vec::new(), value)).collect()
}

fn partitions(stats: &Stats, value: fn(&PartitionStats) -> Option<f64>) -> Samples {
    let labels = |table: &String, partition: &i32| {
        vec![("table", table.clone()), ("partition", partition.to_string())]
    };
    stats
        .partitions
        .iter()
        .filter_map(|((table, partition), of)| Some((labels(table, partition), value(of)?)))
        .collect()
}

fn services(stats: &Stats, value: fn(&SinkStats) -> f64) -> Samples {
    stats.services.iter().map(|(service, of)| (vec![("service", service.clone())], value(of))).collect()
}

fn flag(is_set: bool) -> f64 {
    f64::from(u8::from(is_set))
}

fn seconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e9
}
