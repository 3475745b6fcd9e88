//! The demo without end, whose results are shown in the console.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use weir_engine::{Arrival, Monitor};
use weir_project::{Connectors, Environment, Planned, Project, Resources, SHADOW_RULES, wire};
use weir_serve::{Backend, Memory, Server};

use super::callers::{call_checks, fill_lists};
use super::paced::PacedTraffic;
use super::sinks::MemorySinks;
use crate::reporter::Reporter;
use crate::serve;
use crate::supervisor::{Task, conclude, stopper, supervise, watch};

/// Unless the settings name others, so that the console has one to show.
const RULE_IN_SHADOW: &str = "shared_device";

pub struct LiveDemo {
    seed: u64,
    tasks: Vec<Task<'static>>,
    server: Server,
}

impl LiveDemo {
    pub fn bind(project: &Project, seed: u64, address: SocketAddr) -> Result<Self> {
        let mut settings = project.settings.clone();
        if settings.names(SHADOW_RULES)?.is_empty() {
            settings.assign(SHADOW_RULES, RULE_IN_SHADOW)?;
        }
        let (results, lists) = (Arc::<Memory>::default(), settings.lists()?);
        fill_lists(&lists, &results)?;
        let mut tasks = Vec::new();
        for file in &project.files {
            tasks.push(task(&project.plan_with_lists(file, &settings, Arc::clone(&lists))?, seed, &results)?);
        }
        let pipelines = tasks.iter().map(|task| (task.name.clone(), Arc::clone(&task.monitor))).collect();
        let server = serve::bind(address, project, lists, Backend::InProcess { results, pipelines })?;
        Ok(Self { seed, tasks, server })
    }

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.server.address()?)
    }

    /// Calling the result makes `run` return.
    pub fn stopper(&self) -> impl FnOnce() + Send + use<> {
        stopper(&self.tasks)
    }

    pub fn run(self, reporter: &mut dyn Reporter) -> Result<()> {
        let Self { seed, tasks, server } = self;
        let (stop_server, ask, watched) = (server.stopper(), server.asker(), watch(&tasks));
        let calling =
            move || call_checks(seed, ask, || watched.iter().any(|task| task.monitor.is_stopping()));
        std::thread::Builder::new().name("callers".to_owned()).spawn(calling)?;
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
    let sinks = &mut MemorySinks { memory: results, pipeline: &planned.pipeline };
    let connectors = Connectors::StandIns { sources: &PacedTraffic { seed }, sinks };
    let monitor = Arc::<Monitor>::default();
    let job = wire(planned, config, Environment::new(connectors), &monitor)?;
    Ok(Task { name: planned.name.clone(), monitor, work: Box::new(|| Ok(job.run()?)) })
}
