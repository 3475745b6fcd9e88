//! Asks again while a cluster replaces a broker.
//!
//! librdkafka repeats a request to the broker that it first chose, and a frozen one never refuses.
//! Only a new request goes to the successor.

use std::time::{Duration, Instant};

use weir_engine::Fault;

/// With its default settings, a cluster has replaced a broker by then, even its controller.
const FAILOVER: Duration = Duration::from_secs(15);
const BRIEF_ATTEMPT: Duration = Duration::from_millis(750);
pub(super) const PAUSE: Duration = Duration::from_millis(50);

/// The time for an attempt: brief while a successor is expected, and then enough for a cluster that is only slow.
pub(super) fn attempt_timeout(first_asked: Instant, longest: Duration) -> Duration {
    if first_asked.elapsed() < FAILOVER { BRIEF_ATTEMPT.min(longest) } else { longest }
}

/// Calls `attempt` with a timeout until it works, fails for good, or `limit` has passed.
pub(super) fn keep_asking<T>(
    limit: Duration,
    mut attempt: impl FnMut(Duration) -> Result<T, Fault>,
) -> Result<T, Fault> {
    let first_asked = Instant::now();
    loop {
        let left = limit.saturating_sub(first_asked.elapsed()).max(PAUSE);
        match attempt(attempt_timeout(first_asked, left)) {
            Err(Fault::Transient(_)) if first_asked.elapsed() + PAUSE < limit => std::thread::sleep(PAUSE),
            outcome => return outcome,
        }
    }
}
