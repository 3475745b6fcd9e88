//! Waits for a service that is down, and says so.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::{Error, Fault};
use crate::stats::Monitor;
use crate::wall::Wall;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const RETRIES_PER_WARNING: u64 = 15;

#[derive(Clone)]
pub(crate) struct RetryPolicy {
    pub pipeline: String,
    pub wall: Arc<dyn Wall>,
    pub monitor: Arc<Monitor>,
}

impl RetryPolicy {
    /// Tries until it works, fails for good, or the job is asked to stop.
    pub fn retry(&self, service: &str, mut attempt: impl FnMut() -> Result<(), Fault>) -> Result<(), Error> {
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            match attempt() {
                Ok(()) => {
                    self.note_up(service);
                    let mut stats = self.monitor.stats();
                    let stats = stats.services.entry(service.to_owned()).or_default();
                    (stats.writes, stats.busy) = (stats.writes + 1, stats.busy + started.elapsed());
                    return Ok(());
                }
                Err(Fault::Transient(cause)) => self.note_down(service, cause),
                Err(permanent) => return Err(permanent.into()),
            }
            let until_ns = self.wall.now_ns() + pause.as_nanos() as i64;
            while self.wall.now_ns() < until_ns && !self.monitor.is_stopping() {
                self.wall.pause(FIRST_PAUSE);
            }
            if self.monitor.is_stopping() {
                return Err(Error::Interrupted(service.to_owned()));
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    pub fn note_down(&self, service: &str, cause: String) {
        let mut stats = self.monitor.stats();
        let stats = stats.services.entry(service.to_owned()).or_default();
        stats.retries += 1;
        if stats.down.is_none() || stats.retries.is_multiple_of(RETRIES_PER_WARNING) {
            tracing::warn!(pipeline = self.pipeline, service, cause, "waiting for a service");
        }
        stats.down = Some(cause);
    }

    pub fn note_up(&self, service: &str) {
        if self.monitor.stats().services.get_mut(service).is_some_and(|stats| stats.down.take().is_some()) {
            tracing::info!(pipeline = self.pipeline, service, "the service is back");
        }
    }
}
