//! The demo without end, whose results are shown in the console.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use datafusion::arrow::record_batch::RecordBatch;
use weir_connectors::SinkSpec;
use weir_connectors::format::Format;
use weir_engine::{Arrival, Changes, DEAD_LETTERS, Fault, Monitor, Sink};
use weir_plan::Table;
use weir_project::{Connectors, Environment, Planned, Project, Resources, StandInSinks, wire};
use weir_serve::{Backend, Memory, Server};

use super::paced::PacedTraffic;
use crate::reporter::Reporter;
use crate::serve;
use crate::supervisor::{Task, conclude, stopper, supervise};

pub struct LiveDemo {
    tasks: Vec<Task<'static>>,
    server: Server,
}

impl LiveDemo {
    pub fn bind(project: &Project, seed: u64, address: SocketAddr) -> Result<Self> {
        let results = Arc::<Memory>::default();
        let mut tasks = Vec::new();
        for planned in project.plan_all()? {
            tasks.push(task(&planned, seed, &results)?);
        }
        let pipelines = tasks.iter().map(|task| (task.name.clone(), Arc::clone(&task.monitor))).collect();
        let server = serve::bind(address, project, Backend::InProcess { results, pipelines })?;
        Ok(Self { tasks, server })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.server.address()?)
    }

    /// Calling the result makes `run` return.
    pub fn stopper(&self) -> impl FnOnce() + Send + use<> {
        stopper(&self.tasks)
    }

    pub fn run(self, reporter: &mut dyn Reporter) -> Result<()> {
        let Self { tasks, server } = self;
        let stop_server = server.stopper();
        let serving = std::thread::Builder::new().name("serve".to_owned()).spawn(|| server.run())?;
        let outcomes = supervise(tasks, &|| None, reporter);
        stop_server();
        serving.join().map_err(|_| anyhow!("the server's thread died"))??;
        conclude(outcomes?)
    }
}

fn task(planned: &Planned, seed: u64, results: &Arc<Memory>) -> Result<Task<'static>> {
    let resources = Resources { threads: Some(1), ..Resources::default() };
    let config = resources.config(&planned.name, Arrival::Live);
    let connectors =
        Connectors::StandIns { sources: &PacedTraffic { seed }, sinks: &mut MemorySinks(results) };
    let monitor = Arc::<Monitor>::default();
    let job = wire(planned, config, Environment::new(connectors), &monitor)?;
    Ok(Task { name: planned.name.clone(), monitor, work: Box::new(|| Ok(job.run()?)) })
}

struct MemorySinks<'a>(&'a Arc<Memory>);

impl StandInSinks for MemorySinks<'_> {
    fn sink(&mut self, table: &Table, _spec: &SinkSpec) -> Result<Box<dyn Sink>> {
        Ok(Box::new(IntoMemory { table: table.name.clone(), results: Arc::clone(self.0) }))
    }

    fn dead_letters(&mut self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(IntoMemory { table: DEAD_LETTERS.to_owned(), results: Arc::clone(self.0) }))
    }
}

struct IntoMemory {
    table: String,
    results: Arc<Memory>,
}

impl Sink for IntoMemory {
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault> {
        if Memory::keeps(&self.table) {
            let lines = Format::JSON.encode(&Changes::of(rows).rows)?.lines;
            let rows: Result<_, _> = serde_json::Deserializer::from_slice(&lines).into_iter().collect();
            self.results.add(&self.table, rows.map_err(|error| Fault::Permanent(error.to_string()))?);
        }
        Ok(())
    }
}
