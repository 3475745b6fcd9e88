//! What all lanes of a relay share: its settings, its retries and its statistics.

use std::ops::Range;
use std::time::{Duration, Instant};

use weir_engine::{Fault, Monitor};

use crate::route::Route;

const PAUSE: Duration = Duration::from_millis(500);
const RETRIES_PER_WARNING: u64 = 30;

pub struct Relay<'a> {
    pub route: &'a Route,
    pub monitor: &'a Monitor,
    /// The partitions of an output topic, if it has to be created.
    pub partitions: usize,
    /// Go on when Kafka has deleted records that were not read yet.
    pub skip_gaps: bool,
}

impl Relay<'_> {
    /// Tries until it works or fails for good. None if the relay is stopped first.
    pub(super) fn persist<T>(
        &self,
        table: &str,
        mut attempt: impl FnMut() -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        let pipeline = &self.route.pipeline;
        while !self.monitor.is_stopping() {
            let outcome = attempt();
            let mut stats = self.monitor.stats();
            let service = stats.services.entry(table.to_owned()).or_default();
            match outcome {
                Ok(value) => {
                    service.down = None;
                    return Ok(Some(value));
                }
                Err(Fault::Transient(cause)) => {
                    service.retries += 1;
                    if service.down.is_none() || service.retries.is_multiple_of(RETRIES_PER_WARNING) {
                        tracing::warn!(pipeline, table, cause, "waiting");
                    }
                    service.down = Some(cause);
                }
                Err(Fault::Permanent(cause)) => return Err(Fault::Permanent(format!("{table}: {cause}"))),
            }
            drop(stats);
            std::thread::sleep(PAUSE);
        }
        Ok(None)
    }

    /// Where to read on from a `committed` offset, in a partition that holds `extent`.
    pub(super) fn start(
        &self,
        topic: &str,
        partition: i32,
        committed: i64,
        extent: &Range<i64>,
    ) -> Result<i64, Fault> {
        let problem = match committed {
            _ if (extent.start..=extent.end).contains(&committed) => return Ok(committed),
            _ if committed < extent.start => {
                format!("has deleted the offsets {committed} to {}", extent.start - 1)
            }
            _ => format!("no longer has the offset {committed}"),
        };
        let problem =
            format!("Kafka {problem} of `{topic}`, partition {partition}, where the relay was to read on");
        if !self.skip_gaps {
            return Err(Fault::Permanent(format!("{problem}. Pass --skip-gaps to go on from its start")));
        }
        tracing::warn!(pipeline = self.route.pipeline, "{problem}");
        Ok(extent.start)
    }

    pub(super) fn note_write(&self, table: &str, started: Instant) {
        let mut stats = self.monitor.stats();
        let service = stats.services.entry(table.to_owned()).or_default();
        (service.writes, service.busy) = (service.writes + 1, service.busy + started.elapsed());
    }
}

pub(super) fn internal(error: impl ToString) -> Fault {
    Fault::Permanent(error.to_string())
}
