//! For how long a leader can be sure that no standby has taken its place.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

/// Clones share one lease.
#[derive(Clone)]
pub struct Lease {
    length: Duration,
    /// None once it has been given up.
    since: Arc<Mutex<Option<Moment>>>,
}

/// By two clocks, since the steady one stands still while a machine is suspended.
#[derive(Clone, Copy)]
pub(super) struct Moment(Instant, SystemTime);

impl Moment {
    pub fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    pub fn elapsed(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

impl Lease {
    /// Starts now.
    pub fn of(length: Duration) -> Self {
        Self { length, since: Arc::new(Mutex::new(Some(Moment::now()))) }
    }

    /// None while it has lapsed. It may be renewed later, if nobody has taken over.
    pub fn left(&self) -> Option<Duration> {
        self.length.checked_sub(self.since().as_ref()?.elapsed())
    }

    fn since(&self) -> MutexGuard<'_, Option<Moment>> {
        self.since.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
