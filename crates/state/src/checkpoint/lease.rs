//! For how long a leader can be sure that no standby has taken its place.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

/// Clones share one lease.
#[derive(Clone)]
pub struct Lease {
    length: Duration,
    term: Arc<Mutex<Term>>,
}

struct Term {
    /// None once it has been given up.
    since: Option<Moment>,
    lapses: u64,
    /// The number of lapses when it was last confirmed.
    confirmed: Option<u64>,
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
    /// The length for a writer that has no rival.
    pub const ENDLESS: Duration = Duration::from_hours(100 * 365 * 24);

    /// Starts now, and needs no confirmation.
    pub fn of(length: Duration) -> Self {
        let term = Term { since: Some(Moment::now()), lapses: 0, confirmed: Some(0) };
        Self { length, term: Arc::new(Mutex::new(term)) }
    }

    /// None while it has lapsed or is in doubt. It may be renewed later, if nobody has taken over.
    pub fn left(&self) -> Option<Duration> {
        let term = self.term();
        self.length.checked_sub(term.since?.elapsed()).filter(|_| term.confirmed == Some(term.lapses))
    }

    /// Whether no process with the same state has taken over. One with another state may have.
    pub fn is_current(&self) -> bool {
        self.term().since.is_some_and(|since| since.elapsed() < self.length)
    }

    /// After each lapse it is in doubt until `ask` has found that no other state has taken over either.
    pub fn confirm<T, E>(&self, ask: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let lapses = self.term().lapses;
        ask().inspect(|_| self.term().confirmed = Some(lapses))
    }

    pub fn give_up(&self) {
        self.term().since = None;
    }

    pub(super) fn in_doubt(self) -> Self {
        self.term().confirmed = None;
        self
    }

    pub(super) fn renew(&self, from: Moment) {
        let term = &mut *self.term();
        if let Some(since) = &mut term.since {
            term.lapses += u64::from(since.elapsed() >= self.length);
            *since = from;
        }
    }

    fn term(&self) -> MutexGuard<'_, Term> {
        self.term.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
