//! Waits for a service that is down, and says so.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::error::{Error, Fault};
use crate::stats::Monitor;
use crate::wall::Wall;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const RETRIES_PER_WARNING: u64 = 30;

#[derive(Clone)]
pub(crate) struct RetryPolicy {
    pub pipeline: String,
    pub wall: Arc<dyn Wall>,
    pub monitor: Arc<Monitor>,
}

/// The waits after faults in a row.
pub(crate) struct Pauses(Duration);

impl Default for Pauses {
    fn default() -> Self {
        Self(FIRST_PAUSE)
    }
}

impl Pauses {
    pub fn next(&mut self) -> Duration {
        let pause = self.0;
        self.0 = LONGEST_PAUSE.min(pause * 2);
        pause
    }
}

impl RetryPolicy {
    /// Tries until it works, fails for good, or the job is asked to stop.
    pub fn retry<T>(&self, service: &str, mut attempt: impl FnMut() -> Result<T, Fault>) -> Result<T, Error> {
        let mut pauses = Pauses::default();
        loop {
            match self.timed(service, &mut attempt) {
                Ok(answer) => return Ok(answer),
                Err(Fault::Transient(cause)) => self.note_down(service, cause),
                Err(permanent) => return Err(permanent.into()),
            }
            self.pause(pauses.next(), service)?;
        }
    }

    /// Fails if the job is asked to stop meanwhile.
    pub fn pause(&self, length: Duration, awaited: &str) -> Result<(), Error> {
        let until_ns = self.wall.now_ns() + length.as_nanos() as i64;
        while self.wall.now_ns() < until_ns && !self.monitor.is_stopping() {
            self.wall.pause(FIRST_PAUSE);
        }
        if self.monitor.is_stopping() { Err(Error::Interrupted(awaited.to_owned())) } else { Ok(()) }
    }

    /// Tries once, and counts it if it works.
    pub fn timed<T>(&self, service: &str, attempt: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        let started = Instant::now();
        let answer = attempt()?;
        self.note_up(service);
        let mut stats = self.monitor.stats();
        let stats = stats.services.entry(service.to_owned()).or_default();
        (stats.writes, stats.busy) = (stats.writes + 1, stats.busy + started.elapsed());
        Ok(answer)
    }

    /// Call before [`Self::note_down`].
    pub fn note_refusal(&self, sink: &str, cause: &str) {
        if self.monitor.stats().services.get(sink).and_then(|stats| stats.down.as_deref()) != Some(cause) {
            tracing::error!(pipeline = self.pipeline, sink, cause, "its rows wait until this is mended");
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
