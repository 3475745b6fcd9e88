//! The event clock: how far event time has surely come. Does no I/O.

use std::collections::{BTreeMap, VecDeque};

/// The clock once every source has ended.
pub(crate) const END: i64 = i64::MAX;

/// A partition is paused once it has given this many rows beyond the slowest one.
const MAX_ROWS_AHEAD: usize = 1 << 16;

/// A source by index, and one of its partitions.
pub(crate) type PartitionId = (usize, i32);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub delay_ns: i64,
    /// None if the source's partitions never count as idle.
    pub idle_ns: Option<i64>,
}

/// Event times are positive, so 0 stands for "nothing yet" throughout.
#[derive(Debug, Default)]
pub(crate) struct Clock {
    now_ns: i64,
    newest_ns: i64,
    /// While every partition is idle: how far wall time allows the clock to go.
    quiet_until_ns: Option<i64>,
    /// No row has been seen since every partition was last idle.
    is_dormant: bool,
    partitions: BTreeMap<PartitionId, Partition>,
}

#[derive(Debug)]
pub(crate) struct Partition {
    rules: Rules,
    pub watermark_ns: i64,
    heard_at_ns: i64,
    /// As of the last probe.
    pub idle: bool,
    /// The watermark and size of each batch that is ahead of the slowest partition.
    ahead: VecDeque<(i64, usize)>,
}

/// What one batch says about time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sighting {
    /// The latest event time, with each row capped by its record's stamp and by wall time.
    pub trusted_ns: i64,
    /// The latest event time, not counting how far a row is dated beyond the declared delay.
    pub newest_ns: i64,
    pub rows: usize,
}

impl Clock {
    pub fn resume(now_ns: i64, newest_ns: i64) -> Self {
        Self { now_ns, newest_ns, ..Self::default() }
    }

    pub fn now_ns(&self) -> i64 {
        self.now_ns
    }

    pub fn newest_ns(&self) -> i64 {
        self.newest_ns
    }

    pub fn partitions(&self) -> &BTreeMap<PartitionId, Partition> {
        &self.partitions
    }

    /// Follows exactly these partitions of `source`. A new one holds the clock until it speaks.
    pub fn follow(&mut self, source: usize, open: &[i32], rules: Rules, wall_ns: i64) {
        self.partitions.retain(|(of, partition), _| *of != source || open.contains(partition));
        for &partition in open {
            let fresh = || Partition {
                rules,
                watermark_ns: 0,
                heard_at_ns: wall_ns,
                idle: false,
                ahead: VecDeque::new(),
            };
            self.partitions.entry((source, partition)).or_insert_with(fresh);
        }
    }

    pub fn restore_watermark(&mut self, id: PartitionId, watermark_ns: i64) {
        if let Some(partition) = self.partitions.get_mut(&id) {
            partition.watermark_ns = watermark_ns;
        }
    }

    pub fn observe(&mut self, id: PartitionId, sighting: Sighting, wall_ns: i64) {
        if sighting.rows == 0 || !self.partitions.contains_key(&id) {
            return;
        }
        // A shipper that comes back writes to every partition; the first to be read must not
        // run ahead of the rest.
        if std::mem::take(&mut self.is_dormant) {
            self.doubt(wall_ns);
        }
        self.newest_ns = self.newest_ns.max(sighting.newest_ns);
        if let Some(partition) = self.partitions.get_mut(&id) {
            partition.watermark_ns =
                partition.watermark_ns.max(sighting.trusted_ns - partition.rules.delay_ns);
            (partition.heard_at_ns, partition.idle) = (wall_ns, false);
            partition.ahead.push_back((partition.watermark_ns, sighting.rows));
        }
    }

    /// Silence proves nothing while the broker is out of reach, so it starts to count anew.
    pub fn doubt(&mut self, wall_ns: i64) {
        self.quiet_until_ns = None;
        for partition in self.partitions.values_mut() {
            (partition.heard_at_ns, partition.idle) = (wall_ns, false);
        }
    }

    /// Moves to the slowest watermark. An idle partition counts too: it may have rows by now.
    pub fn tick(&mut self) {
        let slowest = self.partitions.values().map(|partition| partition.watermark_ns).min();
        self.now_ns = self.now_ns.max(slowest.unwrap_or(0));
        let slowest_busy = self.holder().map_or(END, |(_, partition)| partition.watermark_ns);
        for partition in self.partitions.values_mut() {
            while partition.ahead.pop_front_if(|(watermark_ns, _)| *watermark_ns <= slowest_busy).is_some() {}
        }
    }

    /// Moves past the partitions that are silent and, as of this instant, `read_to_end`.
    pub fn skip_idle(&mut self, read_to_end: impl Fn(PartitionId) -> bool, wall_ns: i64) {
        for (id, partition) in &mut self.partitions {
            partition.idle = partition.is_silent(wall_ns) && read_to_end(*id);
        }
        let partitions = || self.partitions.values();
        let (watermark_ns, quiet_until_ns) = match self.holder() {
            Some((_, holder)) => (Some(holder.watermark_ns), None),
            None => (
                partitions().map(|partition| partition.watermark_ns).max(),
                partitions().map(|partition| wall_ns - partition.rules.delay_ns).min(),
            ),
        };
        (self.now_ns, self.quiet_until_ns) = (self.now_ns.max(watermark_ns.unwrap_or(0)), quiet_until_ns);
        self.is_dormant |= quiet_until_ns.is_some();
    }

    pub fn end(&mut self) {
        self.now_ns = END;
    }

    /// The last window of this slide that may close, as a count of slides since the epoch. In
    /// silence, that is the first to show the newest row, `slides_to_show` after its pane starts.
    pub fn last_closable(&self, slide_ns: i64, slides_to_show: i64) -> i64 {
        let when_quiet = self.quiet_until_ns.filter(|_| self.newest_ns > 0);
        let when_quiet = when_quiet
            .map_or(0, |until_ns| (until_ns / slide_ns).min(self.newest_ns / slide_ns + slides_to_show));
        (self.now_ns / slide_ns).max(when_quiet).min(END / slide_ns - 1)
    }

    /// Whether a probe now could move the clock: the slowest partition is silent and others are not.
    pub fn is_held_by_silence(&self, wall_ns: i64) -> bool {
        let next = self.partitions.values().filter(|partition| !partition.is_silent(wall_ns));
        next.map(|partition| partition.watermark_ns).min().is_some_and(|next_ns| next_ns > self.now_ns)
    }

    /// The slowest partition that is not idle.
    pub fn holder(&self) -> Option<(&PartitionId, &Partition)> {
        self.partitions
            .iter()
            .filter(|(_, partition)| !partition.idle)
            .min_by_key(|(_, partition)| partition.watermark_ns)
    }

    pub fn paused(&self, source: usize) -> Vec<i32> {
        let paused = self.partitions.iter().filter(|(id, partition)| id.0 == source && partition.is_paused());
        paused.map(|(id, _)| id.1).collect()
    }
}

impl Partition {
    fn is_silent(&self, wall_ns: i64) -> bool {
        self.rules.idle_ns.is_some_and(|idle_ns| wall_ns - self.heard_at_ns >= idle_ns)
    }

    pub fn is_paused(&self) -> bool {
        self.ahead.iter().map(|(_, rows)| rows).sum::<usize>() > MAX_ROWS_AHEAD
    }
}
