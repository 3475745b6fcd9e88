//! Keeps the clock and the statistics in step with the sources' partitions.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Running;
use crate::clock::END;
use crate::error::{Error, Fault};

const PROBE_INTERVAL: Duration = Duration::from_secs(1);
/// While silent partitions hold the clock, each probe lets windows close.
const URGENT_PROBE_INTERVAL: Duration = Duration::from_millis(20);

impl Running {
    pub(super) fn follow_partitions(&mut self) {
        let wall_ns = self.retries.wall.now_ns();
        for (source, reader) in self.sources.iter().enumerate() {
            if let Some(rules) = reader.rules {
                self.clock.follow(source, &reader.source.open_partitions(), rules, wall_ns);
            }
        }
    }

    /// How long until the next probe is due.
    pub(super) fn until_probe(&self) -> Duration {
        let wall_ns = self.retries.wall.now_ns();
        let is_urgent = self.clock.is_held_by_silence(wall_ns);
        let interval = if is_urgent { URGENT_PROBE_INTERVAL } else { PROBE_INTERVAL };
        interval.saturating_sub(Duration::from_nanos(wall_ns.abs_diff(self.probed_at_ns)))
    }

    /// Asks each source where its partitions end, and lets the clock pass the idle ones.
    pub(super) fn probe(&mut self) -> Result<(), Error> {
        let asked_at_ns = self.retries.wall.now_ns();
        let mut read_to_end = BTreeSet::new();
        for (source, reader) in self.sources.iter_mut().enumerate() {
            match reader.source.probe() {
                Ok(ends) => {
                    self.retries.note_up(&reader.table);
                    let mut stats = self.retries.monitor.stats();
                    for end in ends {
                        stats.partitions.entry((reader.table.clone(), end.partition)).or_default().lag =
                            Some(end.lag);
                        read_to_end.extend((end.lag == 0).then_some((source, end.partition)));
                    }
                }
                Err(Fault::Transient(cause)) => {
                    self.retries.note_down(&reader.table, cause);
                    self.clock.doubt(self.retries.wall.now_ns());
                }
                Err(permanent) => return Err(permanent.into()),
            }
        }
        self.probed_at_ns = self.retries.wall.now_ns();
        if self.is_reading {
            self.follow_partitions();
            self.clock.skip_idle(|partition| read_to_end.contains(&partition), asked_at_ns);
            self.publish_clock();
        }
        Ok(())
    }

    fn publish_clock(&self) {
        let known = |time_ns: i64| (time_ns > 0 && time_ns != END).then_some(time_ns);
        let holder = self.clock.holder().map(|(id, _)| *id);
        let mut stats = self.retries.monitor.stats();
        stats.clock_ns = known(self.clock.now_ns());
        for (&id, partition) in self.clock.partitions() {
            let stats = stats.partitions.entry((self.sources[id.0].table.clone(), id.1)).or_default();
            (stats.watermark_ns, stats.holds_clock) = (known(partition.watermark_ns), holder == Some(id));
            (stats.idle, stats.paused) = (partition.idle, partition.is_paused());
        }
    }

    pub(super) fn check_memory(&self) -> Result<(), Error> {
        let used = self.executor.total_bytes();
        self.retries.monitor.stats().state_bytes = used;
        let windows = 0..self.executor.program.windows.len();
        match windows
            .filter(|_| used > self.config.memory_limit_bytes)
            .max_by_key(|&window| self.executor.bytes(window))
        {
            None => Ok(()),
            Some(largest) => Err(Error::OutOfMemory {
                used_mib: used.div_ceil(1 << 20),
                limit_mib: self.config.memory_limit_bytes >> 20,
                view: self.view_of(largest).to_owned(),
            }),
        }
    }
}
