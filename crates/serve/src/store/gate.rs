//! Holds requests back while Redis is being restored.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::error::{Refusal, Result};

/// Long enough for a small installation to be restored, so that its callers see only a delay.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Progress {
    #[default]
    Restoring,
    WaitingForClickHouse,
    Done,
}

#[derive(Default)]
pub struct Gate {
    state: Mutex<State>,
    alarm: Condvar,
}

#[derive(Default)]
struct State {
    progress: Progress,
    /// A request has found a slot that cannot be trusted.
    is_alarmed: bool,
}

impl Gate {
    /// Repeats `attempt` for as long as it gives nothing, which means that it found no trusted mark.
    pub async fn pass<T, F>(&self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let deadline = Instant::now() + LONGEST_WAIT;
        loop {
            if let Some(answer) = attempt().await? {
                return Ok(answer);
            }
            self.state().is_alarmed = true;
            self.alarm.notify_one();
            if self.progress() == Progress::WaitingForClickHouse {
                return Err(Refusal::unavailable(
                    "Redis may have lost restrictions, and ClickHouse, which would restore them, is unavailable",
                ));
            }
            if Instant::now() >= deadline {
                return Err(Refusal::unavailable(
                    "Redis may have lost restrictions, and they are being restored",
                ));
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    pub fn progress(&self) -> Progress {
        self.state().progress
    }

    pub fn report(&self, progress: Progress) {
        self.state().progress = progress;
    }

    /// Blocks for at most `longest`, and says whether a request has found a slot that cannot be trusted.
    pub fn await_alarm(&self, longest: Duration) -> bool {
        let waited = self.alarm.wait_timeout_while(self.state(), longest, |state| !state.is_alarmed);
        std::mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).0.is_alarmed)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
