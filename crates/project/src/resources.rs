//! How much of the machine one pipeline may use.

use std::time::Duration;

use weir_engine::{Arrival, Config, Recovery};

const MAX_DEFAULT_THREADS: usize = 8;

#[derive(Clone, Copy)]
pub struct Resources {
    /// None for one per core.
    pub threads: Option<usize>,
    pub memory_limit_bytes: usize,
}

impl Default for Resources {
    fn default() -> Self {
        Self { threads: None, memory_limit_bytes: 2 << 30 }
    }
}

impl Resources {
    pub fn config(&self, name: &str, arrival: Arrival) -> Config {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Config {
            name: name.to_owned(),
            threads: self.threads.unwrap_or(cores.min(MAX_DEFAULT_THREADS)),
            arrival,
            recovery: Recovery::Resume,
            memory_limit_bytes: self.memory_limit_bytes,
            key_seed: rand::random(),
            outbox_limit_bytes: 1 << 30,
            publishes_incomplete: false,
            checkpoint_interval: Duration::from_secs(1),
            checkpoint_in_background: true,
        }
    }
}
