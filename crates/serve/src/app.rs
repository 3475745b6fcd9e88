//! The state that all handlers share.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::{Semaphore, SemaphorePermit};
use weir_engine::Monitor;

use crate::checks::Checks;
use crate::config::Config;
use crate::error::{Refusal, Result};
use crate::guard::Guard;
use crate::push::Hub;
use crate::store::Store;

/// Gives the network of an address as the pipelines see it, or None if it is no address.
pub type NetworkRule = Box<dyn Fn(&str) -> Option<String> + Send + Sync>;

/// What every request can reach.
pub struct App {
    pub config: Config,
    pub guard: Guard,
    pub network_of: NetworkRule,
    pub store: Arc<Store>,
    pub local_pipelines: Option<Vec<(String, Arc<Monitor>)>>,
    pub checks: Checks,
    pub hub: Arc<Hub>,
    pub queries: Semaphore,
    pub exports: Arc<Semaphore>,
    pub websockets: Arc<Semaphore>,
    /// See [`Threads`](crate::threads::Threads).
    pub bulk: Handle,
}

impl App {
    pub fn place_for_query(&self) -> Result<SemaphorePermit<'_>> {
        self.queries.try_acquire().map_err(|_| Refusal::busy("queries"))
    }
}
