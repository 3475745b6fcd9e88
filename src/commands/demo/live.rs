//! `weir demo --serve`: the shipped pipelines on traffic that keeps pace with the clock.

use std::iter::Peekable;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use datafusion::arrow::record_batch::RecordBatch;
use weir_connectors::format::Format;
use weir_engine::{
    Arrival, Bookmark, DEAD_LETTERS, Fault, Input, Job, Monitor, Origin, Output, PartitionEnd, Payload,
    RawBatch, Record, Sink, Source, Span, SystemWall, Wiring,
};
use weir_serve::{Backend, Memory};
use weir_traffic::{Shape, Stream, Traffic};

use crate::commands::serve;
use crate::project::{Planned, Project};
use crate::supervisor::{Resources, Task, conclude, on_stop_signal, supervise};

const SPAN_SECONDS: f64 = 30.0 * 86_400.0;
const BATCH_RECORDS: usize = 2048;

pub fn run(project: &Project, seed: u64, address: SocketAddr) -> Result<()> {
    let (pipelines, results) = (project.plan_all()?, Arc::<Memory>::default());
    let tasks = pipelines.iter().map(|planned| task(planned, seed, &results)).collect::<Result<Vec<_>>>()?;
    let monitors = Vec::from_iter(tasks.iter().map(|task| (task.name.clone(), Arc::clone(&task.monitor))));
    let server = serve::bind(address, project, Backend::InProcess { results, pipelines: monitors.clone() })?;
    println!("The four pipelines are running on generated traffic, with incidents planted.");
    println!("Open the console at http://{}/ and press Ctrl-C to stop.", server.address()?);
    on_stop_signal(move || monitors.iter().for_each(|(_, monitor)| monitor.stop()))?;
    let stop_server = server.stopper();
    let serving = std::thread::Builder::new().name("serve".to_owned()).spawn(|| server.run())?;
    let outcomes = supervise(tasks, &|| None);
    stop_server();
    serving.join().map_err(|_| anyhow!("the server's thread died"))??;
    conclude(outcomes?)
}

fn task(planned: &Planned, seed: u64, results: &Arc<Memory>) -> Result<Task<'static>> {
    let inputs = planned.tables.sources.iter().map(|source| {
        let stream = Stream::ALL.into_iter().find(|stream| stream.name() == source.table.name);
        let stream = stream.with_context(|| format!("there is no traffic for `{}`", source.table.name))?;
        let paced = Paced { stream, events: Traffic::new(stream, &shape(stream, seed))?.peekable(), next: 0 };
        Ok(Input { source: Box::new(paced), decoder: source.format.decoder(&source.table), idle_after: None })
    });
    let output = |table: &str| Output {
        validator: None,
        sink: Some(Box::new(IntoMemory { table: table.to_owned(), results: Arc::clone(results) })),
    };
    let monitor = Arc::<Monitor>::default();
    let wiring = Wiring {
        inputs: inputs.collect::<Result<_>>()?,
        lookups: Vec::new(),
        outputs: planned.pipeline.sinks.iter().map(|sink| output(&sink.table.name)).collect(),
        dead_letters: output(DEAD_LETTERS),
        committers: Vec::new(),
        disk: None,
        wall: Arc::new(SystemWall),
        monitor: Arc::clone(&monitor),
    };
    let config = Resources { threads: Some(1), ..Resources::default() }.config(&planned.name, Arrival::Live);
    let job = Job { pipeline: planned.pipeline.clone(), config, wiring };
    Ok(Task { name: planned.name.clone(), monitor, work: Box::new(|| Ok(job.run()?)) })
}

/// Each stream starts in the past, so that the console opens with alerts and a chart to look at.
fn shape(stream: Stream, seed: u64) -> Shape {
    let (head_start_s, rate, keys) = match stream {
        Stream::Trades => (3600, 20.0, Some(6)),
        Stream::AccessLog => (15, stream.default_rate(), None),
        _ => (120, stream.default_rate(), None),
    };
    let start_ms = (chrono::Utc::now().timestamp() - head_start_s) * 1000;
    Shape { seed, start_ms, events: (rate * SPAN_SECONDS) as u64, rate, keys, incidents: true }
}

/// Gives each event once its time has come.
struct Paced {
    stream: Stream,
    events: Peekable<Traffic>,
    next: i64,
}

impl Source for Paced {
    fn start(&mut self, _bookmark: Option<&Bookmark>, _span: Span) -> Result<(), Fault> {
        Ok(())
    }

    fn open_partitions(&self) -> Vec<i32> {
        vec![0]
    }

    fn poll(&mut self, paused: &[i32], _batches: usize) -> Result<Vec<RawBatch>, Fault> {
        let (now_ms, mut bytes, mut records) =
            (chrono::Utc::now().timestamp_millis(), Vec::new(), Vec::new());
        while paused.is_empty() && records.len() < BATCH_RECORDS {
            let Some(event) = self.events.next_if(|event| event.time_ms <= now_ms) else { break };
            let payload = Payload::Bytes(bytes.len()..bytes.len() + event.line.len());
            bytes.extend(event.line.bytes());
            records.push(Record { position: self.next, stamped_ms: None, key: None, payload });
            self.next += 1;
        }
        let batch =
            RawBatch { origin: Origin::Topic(self.stream.name().into()), partition: 0, bytes, records };
        Ok(Vec::from_iter(Some(batch).filter(|batch| !batch.records.is_empty())))
    }

    fn probe(&mut self) -> Result<Vec<PartitionEnd>, Fault> {
        let next_ms = self.events.peek().map_or(i64::MAX, |event| event.time_ms);
        let behind_s = (chrono::Utc::now().timestamp_millis() - next_ms).max(0) / 1000;
        Ok(vec![PartitionEnd { partition: 0, lag: behind_s * shape(self.stream, 0).rate as i64 }])
    }

    fn bookmark(&self) -> Bookmark {
        Bookmark::default()
    }
}

struct IntoMemory {
    table: String,
    results: Arc<Memory>,
}

impl Sink for IntoMemory {
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault> {
        if Memory::keeps(&self.table) {
            let lines = Format::JSON.encode(rows)?.lines;
            let rows: Result<_, _> = serde_json::Deserializer::from_slice(&lines).into_iter().collect();
            self.results.add(&self.table, rows.map_err(|error| Fault::Permanent(error.to_string()))?);
        }
        Ok(())
    }
}
