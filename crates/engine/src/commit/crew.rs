//! Runs errands side by side, each on a thread of its own, or in turns on the caller's.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crate::error::{Error, Fault};
use crate::retry::{Pauses, RetryPolicy};

/// Someone has to act first, and will not be quicker than this.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(5);
/// A thread that is still in a call to its service after this long is left behind.
const DISMISSAL: Duration = Duration::from_millis(500);

pub(super) trait Errand: Send {
    /// What it waits for when a turn fails, for logs and metrics.
    fn service(&self) -> &str;

    /// Whether the job goes on while the service refuses it.
    fn outlasts_refusals(&self) -> bool {
        false
    }

    fn turn(&mut self) -> Result<Turn, Error>;
}

pub(super) enum Turn {
    Worked,
    /// It has nothing to do for this long, unless its bell rings.
    Rests(Duration),
}

/// Clones are one bell. A ring is remembered until someone waits.
#[derive(Clone, Default)]
pub(crate) struct Bell(Arc<(Mutex<bool>, Condvar)>);

impl Bell {
    pub fn ring(&self) {
        *lock(&self.0.0) = true;
        self.0.1.notify_one();
    }

    pub fn wait(&self, at_most: Duration) {
        let waited = self.0.1.wait_timeout_while(lock(&self.0.0), at_most, |has_rung| !*has_rung);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }
}

/// What the errands and the job share.
#[derive(Default)]
pub(super) struct Signals {
    bells: Mutex<Vec<Bell>>,
    /// Rings with the others.
    pub job: Bell,
    failure: Mutex<Option<Error>>,
    is_dismissed: Mutex<bool>,
}

impl Signals {
    pub fn ring_all(&self) {
        lock(&self.bells).iter().chain([&self.job]).for_each(Bell::ring);
    }

    fn fail(&self, error: Error) {
        lock(&self.failure).get_or_insert(error);
        self.job.ring();
    }
}

pub(super) struct Crew {
    signals: Arc<Signals>,
    retries: RetryPolicy,
    /// None unless they take turns on the caller's thread.
    inline: Option<Vec<Worker>>,
    threads: Vec<JoinHandle<()>>,
}

struct Worker {
    errand: Box<dyn Errand>,
    retries: RetryPolicy,
    pauses: Pauses,
    /// After a fault it rests until this wall time, whatever rings.
    retry_at_ns: i64,
}

impl Crew {
    pub fn new(signals: Arc<Signals>, retries: RetryPolicy, has_threads: bool) -> Self {
        Self { signals, retries, inline: (!has_threads).then(Vec::new), threads: Vec::new() }
    }

    pub fn hire(&mut self, errand: impl Errand + 'static, bell: Bell) -> Result<(), Error> {
        let name = errand.service().to_owned();
        let retries = self.retries.clone();
        let mut worker =
            Worker { errand: Box::new(errand), retries, pauses: Pauses::default(), retry_at_ns: 0 };
        if let Some(workers) = &mut self.inline {
            workers.push(worker);
            return Ok(());
        }
        lock(&self.signals.bells).push(bell.clone());
        let signals = Arc::clone(&self.signals);
        let work = move || {
            while !*lock(&signals.is_dismissed) {
                let died = |_| Err(Error::Threads(format!("the thread for {name} has died")));
                match catch_unwind(AssertUnwindSafe(|| worker.turn())).unwrap_or_else(died) {
                    Ok(Turn::Worked) => {}
                    Ok(Turn::Rests(length)) => bell.wait(length),
                    Err(error) => return signals.fail(error),
                }
            }
        };
        let thread = std::thread::Builder::new().name("commit".to_owned()).spawn(work);
        self.threads.push(thread.map_err(|error| Error::Threads(error.to_string()))?);
        Ok(())
    }

    /// Fails if an errand has. Without threads, does all that can be done now.
    pub fn tend(&mut self) -> Result<(), Error> {
        let mut has_worked = true;
        while std::mem::take(&mut has_worked) {
            for worker in self.inline.iter_mut().flatten() {
                has_worked |= matches!(worker.turn()?, Turn::Worked);
            }
        }
        lock(&self.signals.failure).take().map_or(Ok(()), Err)
    }

    /// Lets the errands get on for a moment.
    pub fn wait(&mut self) -> Result<(), Error> {
        const MOMENT: Duration = Duration::from_millis(50);
        if self.inline.is_some() {
            self.retries.wall.pause(MOMENT);
        } else {
            self.signals.job.wait(MOMENT);
        }
        self.tend()
    }

    pub fn dismiss(&mut self) {
        *lock(&self.signals.is_dismissed) = true;
        self.signals.ring_all();
        self.inline.iter_mut().for_each(Vec::clear);
        let started = Instant::now();
        while !self.threads.iter().all(JoinHandle::is_finished) && started.elapsed() < DISMISSAL {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.threads.clear();
    }
}

impl Worker {
    fn turn(&mut self) -> Result<Turn, Error> {
        let left_ns = self.retry_at_ns - self.retries.wall.now_ns();
        if (1..=PAUSE_AFTER_REFUSAL.as_nanos() as i64).contains(&left_ns) {
            return Ok(Turn::Rests(Duration::from_nanos(left_ns as u64)));
        }
        let (cause, pause) = match self.errand.turn() {
            Err(Error::Service(Fault::Transient(cause))) => (cause, self.pauses.next()),
            Err(Error::Service(Fault::Permanent(cause))) if self.errand.outlasts_refusals() => {
                self.retries.note_refusal(self.errand.service(), &cause);
                (cause, PAUSE_AFTER_REFUSAL)
            }
            Ok(Turn::Worked) => {
                self.pauses = Pauses::default();
                return Ok(Turn::Worked);
            }
            other => return other,
        };
        self.retries.note_down(self.errand.service(), cause);
        self.retry_at_ns = self.retries.wall.now_ns() + pause.as_nanos() as i64;
        Ok(Turn::Rests(pause))
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
