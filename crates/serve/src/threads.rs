//! Two sets of threads, so that no export, list or push holds up a service that waits for its answer.

use std::num::NonZero;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinSet;

pub struct Threads {
    /// Connections, and what services ask while their own callers wait.
    pub prompt: Runtime,
    /// All that grows with the results or with the number of readers.
    pub bulk: Runtime,
}

impl Threads {
    pub fn start() -> std::io::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let runtime = |name: &str, threads: usize| {
            Builder::new_multi_thread().thread_name(name).worker_threads(threads).enable_all().build()
        };
        // One thread keeps one Redis busy. More than are needed spend their time waking each other.
        Ok(Self { prompt: runtime("serve", cores.div_ceil(2))?, bulk: runtime("serve-bulk", cores)? })
    }

    pub fn stop(self) {
        self.prompt.shutdown_background();
        self.bulk.shutdown_background();
    }
}

/// Dropping the result cancels `work`. Gives nothing if those threads have stopped.
pub async fn run_on<T: Send + 'static>(
    threads: &Handle,
    work: impl Future<Output = T> + Send + 'static,
) -> Option<T> {
    let mut task = JoinSet::new();
    task.spawn_on(work, threads);
    task.join_next().await?.ok()
}
