//! What the clock knows of one partition.

use std::collections::VecDeque;

use super::frontier::Frontier;

/// A partition is paused once it has given this many rows beyond the slowest one.
const MAX_ROWS_AHEAD: usize = 1 << 16;
/// A producer waits for a frozen broker until its request times out: after 30 s in Java, and 60 s in librdkafka.
const PRODUCER_RECOVERY_NS: i64 = 65_000_000_000;
/// A single burst of rows is no sign that more are being held up.
const SHORTEST_FLOW_NS: i64 = 500_000_000;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub delay_ns: i64,
    /// None if the source's partitions never count as idle.
    pub idle_ns: Option<i64>,
}

#[derive(Debug)]
pub(crate) struct Partition {
    rules: Rules,
    pub frontier: Frontier,
    /// Wall time, like the next.
    heard_at_ns: i64,
    /// Since when its rows have kept up with wall time.
    present_since_ns: Option<i64>,
    /// It was restored with a recent row, and no probe has found it caught up since.
    may_have_flowed: bool,
    /// The last one that broke its flow.
    outage: Option<Outage>,
    /// As of the last probe, like the next two.
    pub is_idle: bool,
    /// Its rows flow, but are dated well before those of a partition at the present.
    pub is_lagging: bool,
    pub(super) keeps_up: bool,
    /// The watermark and size of each batch that is ahead of the slowest partition.
    ahead: VecDeque<(i64, usize)>,
}

/// In wall time.
#[derive(Clone, Copy, Debug)]
struct Outage {
    noticed_at_ns: i64,
    last_seen_at_ns: i64,
}

impl Partition {
    pub(super) fn new(rules: Rules, wall_ns: i64) -> Self {
        Self {
            rules,
            frontier: Frontier::default(),
            heard_at_ns: wall_ns,
            present_since_ns: None,
            may_have_flowed: false,
            outage: None,
            is_idle: false,
            is_lagging: false,
            keeps_up: false,
            ahead: VecDeque::new(),
        }
    }

    pub(super) fn restore(&mut self, frontier: Frontier) {
        self.frontier = frontier;
        self.may_have_flowed = self.heard_at_ns - frontier.newest_ns < PRODUCER_RECOVERY_NS;
    }

    pub fn watermark_ns(&self) -> i64 {
        (self.frontier.newest_ns - self.rules.delay_ns).max(0)
    }

    /// The watermark if its last row were believed.
    pub(super) fn hoped_watermark_ns(&self) -> i64 {
        self.watermark_ns().max(self.leapt_watermark_ns())
    }

    /// That of its last row alone, if that leapt ahead. Otherwise it is not positive.
    pub fn leapt_watermark_ns(&self) -> i64 {
        self.frontier.unconfirmed_ns - self.rules.delay_ns
    }

    pub fn holds_clock(&self) -> bool {
        !self.is_idle && !self.is_lagging
    }

    pub fn is_paused(&self) -> bool {
        self.ahead.iter().map(|(_, rows)| rows).sum::<usize>() > MAX_ROWS_AHEAD
    }

    /// The pipeline's watermark vouches for rows near it. Wall time does not: after a silence, one
    /// fresh row may come ahead of a backlog.
    pub(super) fn observe(&mut self, times_ns: &[i64], watermark_ns: i64, wall_ns: i64) {
        self.frontier.observe(times_ns.iter().copied(), watermark_ns, self.rules.delay_ns);
        if self.is_silent(wall_ns) {
            self.present_since_ns = None;
        }
        self.present_since_ns = self.is_present(wall_ns).then(|| self.present_since_ns.unwrap_or(wall_ns));
        self.heard_at_ns = wall_ns;
        self.is_idle = false;
        self.ahead.push_back((self.watermark_ns(), times_ns.len()));
    }

    /// Starts to count silence anew.
    pub(super) fn wake(&mut self, wall_ns: i64) {
        self.heard_at_ns = wall_ns;
        self.present_since_ns = None;
        self.is_idle = false;
        self.is_lagging = false;
    }

    /// Its source has been out of reach from `asked_at_ns` until now.
    pub(super) fn interrupt(&mut self, asked_at_ns: i64, wall_ns: i64) {
        let flowed_ns = self.present_since_ns.map_or(0, |since_ns| self.heard_at_ns - since_ns);
        let has_flowed = !self.is_idle && flowed_ns >= SHORTEST_FLOW_NS;
        if std::mem::take(&mut self.may_have_flowed) || has_flowed {
            self.outage = Some(Outage { noticed_at_ns: asked_at_ns, last_seen_at_ns: wall_ns });
        } else if self.is_recovering(asked_at_ns) {
            self.outage = self.outage.map(|outage| Outage { last_seen_at_ns: wall_ns, ..outage });
        }
    }

    /// Takes in a probe's answer. `present_ns` is the newest row of the partitions that lead.
    pub(super) fn judge(&mut self, is_read_to_end: bool, present_ns: Option<i64>, wall_ns: i64) {
        let is_silent = self.is_silent(wall_ns);
        let trails = present_ns.is_some_and(|present_ns| self.trails(present_ns));
        self.is_idle = is_silent && is_read_to_end && !self.awaits_producers(wall_ns);
        self.is_lagging = !is_silent && self.keeps_up && trails && !self.is_recovering(wall_ns);
        self.may_have_flowed &= !self.keeps_up;
    }

    /// Whether its producers may still be held up by an outage, or be sending what has piled up.
    fn is_recovering(&self, wall_ns: i64) -> bool {
        self.outage.is_some_and(|outage| wall_ns - outage.last_seen_at_ns < PRODUCER_RECOVERY_NS)
    }

    /// Rows from before the outage do not show that they are back: the brokers already had those.
    fn awaits_producers(&self, wall_ns: i64) -> bool {
        let has_resumed = self.outage.is_some_and(|outage| self.frontier.newest_ns > outage.noticed_at_ns);
        self.is_recovering(wall_ns) && !has_resumed
    }

    pub(super) fn release_up_to(&mut self, slowest_ns: i64) {
        while self.ahead.pop_front_if(|(watermark_ns, _)| *watermark_ns <= slowest_ns).is_some() {}
    }

    pub(super) fn is_silent(&self, wall_ns: i64) -> bool {
        self.rules.idle_ns.is_some_and(|idle_ns| wall_ns - self.heard_at_ns >= idle_ns)
    }

    /// Whether it has been flowing at the present time for the idle time.
    pub(super) fn leads(&self, wall_ns: i64) -> bool {
        let times = self.rules.idle_ns.zip(self.present_since_ns);
        times.is_some_and(|(idle_ns, since_ns)| wall_ns - since_ns >= idle_ns) && !self.is_silent(wall_ns)
    }

    /// Whether its rows are further behind `newest_ns` than a healthy feed's, and than it has declared.
    fn trails(&self, newest_ns: i64) -> bool {
        self.rules
            .idle_ns
            .is_some_and(|idle_ns| newest_ns - self.frontier.newest_ns > idle_ns.max(self.rules.delay_ns))
    }

    fn is_present(&self, wall_ns: i64) -> bool {
        !self.trails(wall_ns - self.rules.delay_ns)
    }
}
