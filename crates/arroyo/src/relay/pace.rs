//! Event time in a source's partitions, by the embedded engine's rules. Does no I/O.

use serde::{Deserialize, Serialize};

use crate::route::{MILLISECOND_NS, Route};

/// Bounds the work that one row with a stray date can cause.
const MAX_BEATS: i64 = 20_000;
const HOUR_NS: i64 = 3_600_000_000_000;
/// 2025-01-01.
const TICK_EPOCH_NS: i64 = 1_735_689_600_000_000_000;

/// Is committed with a partition's offset. Times are positive, so 0 stands for "nothing yet".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Pace {
    pub mark_ns: i64,
    /// The newest row whose time is believed.
    pub newest_ns: i64,
    /// Read to its end, and silent since.
    pub is_idle: bool,
}

/// The watermark that the idle ones of `partitions` may move on to.
///
/// They follow the slowest busy one. If none is busy they follow wall time, but only until the
/// slide and the session that hold the newest row have closed.
pub(super) fn idle_mark(partitions: &[Pace], wall_mark_ns: i64, route: &Route) -> i64 {
    if let Some(slowest) = partitions.iter().filter(|pace| !pace.is_idle).map(|pace| pace.mark_ns).min() {
        return slowest;
    }
    let most = |time: fn(&Pace) -> i64| partitions.iter().map(time).max().unwrap_or(0);
    let (newest_ns, slide_ns) = (most(|pace| pace.newest_ns), route.longest_slide_ns);
    let slide_end_ns = newest_ns.checked_div(slide_ns).map(|slides| (slides + 1) * slide_ns);
    let session_end_ns = route.longest_gap_ns.map(|gap_ns| newest_ns + gap_ns + MILLISECOND_NS);
    let end_ns = slide_end_ns.max(session_end_ns).filter(|_| newest_ns > 0).unwrap_or(0);
    most(|pace| pace.mark_ns).max(end_ns.min(wall_mark_ns))
}

/// The times of the beats that go before a move of the watermark. None if the move is too far.
pub(super) fn beats(from_ns: i64, to_ns: i64, beat_ns: i64) -> Option<impl Iterator<Item = i64>> {
    let (first, last) = (from_ns / beat_ns + 1, to_ns / beat_ns);
    (last - first < MAX_BEATS).then(|| (first..=last).map(move |beat| beat * beat_ns))
}

/// Arroyo passes a watermark on only with a record that is a second newer than the last such one.
/// So ticks are stamped later than any row can be, by a clock that runs four times too fast.
pub(super) fn tick_time(wall_ns: i64) -> i64 {
    (wall_ns + 2 * HOUR_NS).saturating_add((wall_ns - TICK_EPOCH_NS).max(0).saturating_mul(3))
}
