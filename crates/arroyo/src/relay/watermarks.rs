//! The watermarks of a source's partitions. Does no I/O.
//!
//! Arroyo has one watermark, and forgets a window as it closes it. So these follow the embedded
//! engine's clock only as far as that loses no row which the embedded engine would count.

use std::collections::BTreeMap;

use weir_engine::LEAP_NS;

use super::pace::Pace;
use crate::route::{MILLISECOND_NS, Route};

/// A partition keeps up if it was read to its end this recently.
const KEEPS_UP_NS: i64 = 1_000_000_000;

pub(super) struct Watermarks<'a> {
    route: &'a Route,
    delay_ns: i64,
    /// None if the source's partitions never count as idle.
    idle_ns: Option<i64>,
    own: BTreeMap<i32, Partition>,
    /// The partitions of other relays and other sources, as of their last commits.
    pub others: Vec<Pace>,
    silence: Option<Silence>,
}

/// Its times are wall times.
struct Partition {
    pace: Pace,
    is_at_end: bool,
    at_end_at_ns: i64,
    heard_at_ns: i64,
    moved_at_ns: i64,
    /// Since when its rows have kept up with wall time.
    present_since_ns: Option<i64>,
}

/// Every partition has been idle since the wall time `since_ns`, when the watermark was `from_ns`.
#[derive(Clone, Copy)]
struct Silence {
    since_ns: i64,
    from_ns: i64,
}

pub(super) struct RowTime {
    pub time_ns: i64,
    /// No row moves a watermark past its Kafka timestamp or the wall clock.
    pub cap_ns: i64,
}

impl<'a> Watermarks<'a> {
    pub fn new(route: &'a Route, delay_ns: i64, idle_ns: Option<i64>) -> Self {
        Self { route, delay_ns, idle_ns, own: BTreeMap::new(), others: Vec::new(), silence: None }
    }

    /// Takes over exactly these partitions, as they were committed.
    pub fn resume(&mut self, committed: BTreeMap<i32, Pace>, wall_ns: i64) {
        let partition = |pace| Partition {
            pace: Pace { is_idle: false, is_leading: false, is_lagging: false, ..pace },
            is_at_end: false,
            at_end_at_ns: 0,
            heard_at_ns: wall_ns,
            moved_at_ns: wall_ns,
            present_since_ns: None,
        };
        self.own = committed.into_iter().map(|(id, pace)| (id, partition(pace))).collect();
        self.silence = None;
    }

    pub fn paces(&self) -> impl Iterator<Item = (i32, Pace)> {
        self.own.iter().map(|(&id, partition)| (id, partition.pace))
    }

    pub fn pace(&self, id: i32) -> Pace {
        self.own.get(&id).map(|partition| partition.pace).unwrap_or_default()
    }

    /// Takes in a partition's next rows, and returns the watermark that they are held to.
    pub fn observe(&mut self, id: i32, rows: &[RowTime], wall_ns: i64) -> Option<i64> {
        let delay_ns = self.delay_ns;
        let partition = self.own.get_mut(&id)?;
        let trusted_ns = rows.iter().map(|row| row.time_ns.min(row.cap_ns)).max()?;
        if partition.pace.mark_ns == 0 {
            let oldest_ns = rows.iter().map(|row| row.time_ns).min()?;
            partition.move_to((oldest_ns.min(trusted_ns) - delay_ns).max(1), wall_ns);
        }
        let before_ns = partition.pace.mark_ns;
        // Event time is expected to have passed for as long as the watermark stood still.
        let expected_ns = before_ns + delay_ns + (wall_ns - partition.moved_at_ns).max(0);
        let believable =
            |row: &RowTime| if row.time_ns <= row.cap_ns + delay_ns { row.time_ns } else { row.cap_ns };
        partition.pace.frontier.observe(rows.iter().map(believable), expected_ns, delay_ns);
        partition.move_to(partition.pace.frontier.newest_ns.min(trusted_ns) - delay_ns, wall_ns);

        let behind_ns = wall_ns - delay_ns - partition.pace.frontier.newest_ns;
        let is_present = self.idle_ns.is_some_and(|idle_ns| behind_ns <= idle_ns);
        let since_ns = partition.present_since_ns.filter(|_| !partition.is_silent(self.idle_ns, wall_ns));
        partition.present_since_ns = is_present.then_some(since_ns.unwrap_or(wall_ns));
        partition.heard_at_ns = wall_ns;
        Some(before_ns)
    }

    /// Takes in which partitions a poll has found read to their ends, and which not.
    pub fn probe(&mut self, at_end: &BTreeMap<i32, bool>, wall_ns: i64) {
        for (id, partition) in &mut self.own {
            partition.is_at_end = at_end.get(id).copied().unwrap_or(partition.is_at_end);
            if partition.is_at_end {
                partition.at_end_at_ns = wall_ns;
            }
            let is_silent = partition.is_silent(self.idle_ns, wall_ns);
            let present_for_ns = partition.present_since_ns.map(|since_ns| wall_ns - since_ns);
            partition.pace.is_idle = is_silent && partition.is_at_end;
            partition.pace.is_leading = !is_silent
                && self.idle_ns.zip(present_for_ns).is_some_and(|(idle_ns, for_ns)| for_ns >= idle_ns);
        }
    }

    /// Whether [`Self::follow`] may depend on [`Self::others`].
    pub fn needs_others(&self) -> bool {
        self.idle_ns.is_some() && self.own.values().any(|partition| !partition.pace.is_leading)
    }

    /// Moves idle and lagging partitions on. Returns where each one that moved was before.
    pub fn follow(&mut self, wall_ns: i64) -> BTreeMap<i32, i64> {
        let before = BTreeMap::from_iter(self.paces());
        self.find_lagging(wall_ns);
        self.pull_lagging(wall_ns);
        self.pull_idle(wall_ns);
        let moved = self.paces().filter(|(id, pace)| pace.mark_ns > before[id].mark_ns);
        let from = |(id, pace): (i32, Pace)| match before[&id].mark_ns {
            0 => (id, pace.mark_ns),
            mark_ns => (id, mark_ns),
        };
        moved.map(from).collect()
    }

    fn all(&self) -> impl Iterator<Item = Pace> {
        self.paces().map(|(_, pace)| pace).chain(self.others.iter().copied())
    }

    fn find_lagging(&mut self, wall_ns: i64) {
        let present_ns = self.all().filter(|pace| pace.is_leading).map(|pace| pace.frontier.newest_ns).max();
        let healthy_ns = present_ns.zip(self.idle_ns).map(|(present_ns, idle_ns)| present_ns - idle_ns);
        for partition in self.own.values_mut() {
            let keeps_up = wall_ns - partition.at_end_at_ns <= KEEPS_UP_NS;
            let pace = &mut partition.pace;
            let trails =
                healthy_ns.is_some_and(|healthy_ns| (1..healthy_ns).contains(&pace.frontier.newest_ns));
            pace.is_lagging = trails && keeps_up && !pace.is_idle;
        }
    }

    /// The embedded engine passes such a partition, and counts its rows for the grace after that.
    fn pull_lagging(&mut self, wall_ns: i64) {
        let punctual = self.all().filter(|pace| !pace.is_idle && !pace.is_lagging);
        let Some(slowest_ns) = punctual.map(|pace| pace.mark_ns).min() else { return };
        for partition in self.own.values_mut().filter(|partition| partition.pace.is_lagging) {
            partition.move_to(slowest_ns - self.route.grace_ns, wall_ns);
        }
    }

    fn pull_idle(&mut self, wall_ns: i64) {
        let slowest_busy_ns = self.all().filter(|pace| !pace.is_idle).map(|pace| pace.mark_ns).min();
        if slowest_busy_ns.is_some() && self.silence.take().is_some() {
            // A shipper that comes back writes to every partition; the first must not rush the rest.
            for partition in self.own.values_mut() {
                partition.heard_at_ns = wall_ns;
                partition.pace.is_idle = false;
            }
        }
        let mark_ns = slowest_busy_ns.unwrap_or_else(|| self.pass_silence(wall_ns));
        for partition in self.own.values_mut().filter(|partition| partition.pace.is_idle) {
            partition.move_to(mark_ns, wall_ns);
        }
    }

    /// Goes on at the pace of wall time, but only until the slide and the session that hold the
    /// newest row have closed. A backlog may yet come for the later ones.
    fn pass_silence(&mut self, wall_ns: i64) -> i64 {
        let highest_ns = self.all().map(|pace| pace.mark_ns).max().unwrap_or(0);
        let mut silence = self.silence.unwrap_or(Silence { since_ns: wall_ns, from_ns: highest_ns });
        // No row has come to contradict one that leapt ahead, and its result must not wait for ever.
        if wall_ns - silence.since_ns >= LEAP_NS
            && let Some(leapt_ns) =
                self.own.values_mut().filter_map(|partition| partition.pace.frontier.confirm()).max()
        {
            silence = Silence { since_ns: wall_ns, from_ns: highest_ns.max(leapt_ns - self.delay_ns) };
        }
        self.silence = Some(silence);
        let paced_ns = silence.from_ns + (wall_ns - silence.since_ns);
        highest_ns.max(paced_ns.min(self.end_of_newest_ns()).min(wall_ns - self.delay_ns))
    }

    fn end_of_newest_ns(&self) -> i64 {
        let newest_ns = self.all().map(|pace| pace.frontier.newest_ns).max().unwrap_or(0);
        let slide_ns = self.route.longest_slide_ns;
        let slide_end_ns = newest_ns.checked_div(slide_ns).map(|slides| (slides + 1) * slide_ns);
        let session_end_ns = self.route.longest_gap_ns.map(|gap_ns| newest_ns + gap_ns + MILLISECOND_NS);
        slide_end_ns.max(session_end_ns).filter(|_| newest_ns > 0).unwrap_or(0)
    }
}

impl Partition {
    fn move_to(&mut self, mark_ns: i64, wall_ns: i64) {
        if mark_ns > self.pace.mark_ns {
            self.pace.mark_ns = mark_ns;
            self.moved_at_ns = wall_ns;
        }
    }

    fn is_silent(&self, idle_ns: Option<i64>, wall_ns: i64) -> bool {
        idle_ns.is_some_and(|idle_ns| wall_ns - self.heard_at_ns >= idle_ns)
    }
}
