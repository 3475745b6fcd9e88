//! Starts and stops the server.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use tokio::sync::{Semaphore, watch};
use weir_check::Check;
use weir_connectors::lists::Lists;
use weir_engine::Monitor;

use crate::app::{App, NetworkRule};
use crate::checks::Checks;
use crate::config::Config;
use crate::error::StartError;
use crate::guard::Guard;
use crate::push::Hub;
use crate::restore::Restorer;
use crate::store::{Memory, Redis, Store};
use crate::threads::Threads;
use crate::{api, listener, warmer};

const MAX_QUERIES: usize = 32;
const MAX_EXPORTS: usize = 4;

/// Where the results come from.
pub enum Backend {
    /// Redis, ClickHouse and the processes in `pipeline_urls`.
    Services,
    /// Pipelines that run in this process.
    InProcess { results: Arc<Memory>, pipelines: Vec<(String, Arc<Monitor>)> },
}

/// What a project says of requests.
pub struct Policy {
    pub checks: Vec<Check>,
    /// Those that the checks were planned with.
    pub lists: Arc<Lists>,
    pub network_of: NetworkRule,
}

pub struct Server {
    app: Arc<App>,
    threads: Threads,
    listener: TcpListener,
    stopping: watch::Sender<bool>,
}

impl Server {
    /// Touches no service: one that is down fails the requests that need it, and no others.
    pub fn bind(
        address: SocketAddr,
        config: Config,
        policy: Policy,
        backend: Backend,
    ) -> Result<Self, StartError> {
        let guard = Guard::new(&config, address)?;
        let listener = TcpListener::bind(address).map_err(|cause| StartError::Listen { address, cause })?;
        listener.set_nonblocking(true)?;
        let Policy { checks, lists, network_of } = policy;
        let threads = Threads::start()?;
        let _within = threads.prompt.enter();
        let (store, local_pipelines) = match backend {
            Backend::Services => (Store::on_services(&config, lists), None),
            Backend::InProcess { results, pipelines } => (Store::in_memory(results, lists), Some(pipelines)),
        };
        let store = Arc::new(store);
        let bulk = threads.bulk.handle().clone();
        let app = App {
            checks: Checks::start(checks, &store, config.replicas, &bulk),
            hub: Hub::new(Arc::clone(&store)),
            queries: Semaphore::new(MAX_QUERIES),
            exports: Arc::new(Semaphore::new(MAX_EXPORTS)),
            websockets: Arc::new(Semaphore::new(config.max_websockets)),
            config,
            guard,
            network_of,
            store,
            local_pipelines,
            bulk,
        };
        Ok(Self { app: Arc::new(app), threads, listener, stopping: watch::Sender::new(false) })
    }

    /// For a caller in this process, which gets no answer. The result takes a check's name and a request's body.
    pub fn asker(&self) -> impl Fn(&'static str, Vec<u8>) + Send + Sync + use<> {
        let (app, runtime) = (Arc::clone(&self.app), self.threads.prompt.handle().clone());
        move |check, body| {
            let app = Arc::clone(&app);
            runtime.spawn(async move { drop(app.checks.decide(check, body.into()).await) });
        }
    }

    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Calling the result makes `run` finish the requests under way and return.
    pub fn stopper(&self) -> impl Fn() + Send + use<> {
        let stopping = self.stopping.clone();
        move || stopping.send_modify(|is_stopping| *is_stopping = true)
    }

    pub fn run(self) -> Result<(), StartError> {
        let Self { app, threads, listener, stopping } = self;
        if let Ok(redis) = app.store.redis() {
            let (restorer, stop) = (
                Restorer::new(Arc::clone(redis), Arc::clone(&app.store.lists.lists), &app.config)?,
                stopping.subscribe(),
            );
            std::thread::Builder::new()
                .name("restore".to_owned())
                .spawn(move || restorer.run(|| *stop.borrow()))?;
        }
        let outcome = threads.prompt.block_on(async {
            if let (Some(warming), Ok(_)) = (&app.config.warming, app.store.redis()) {
                // On a connection of its own, so that no risk check queues behind a large copy.
                let (warming, address) = (warming.clone(), app.config.redis.clone());
                app.bulk.spawn(async { warmer::run(warming, Redis::new(address)).await });
            }
            let listener = tokio::net::TcpListener::from_std(listener)?;
            let max_connections = app.config.max_connections;
            let mut stop = stopping.subscribe();
            if *stop.borrow() {
                stop.mark_changed();
            }
            listener::serve(listener, api::Api::new(Arc::clone(&app)), max_connections, stop).await;
            app.checks.finish().await;
            Ok(())
        });
        threads.stop();
        outcome
    }
}
