//! How far a partition has come, and the records that tell Arroyo so. Does no I/O.

use serde::{Deserialize, Serialize};
use weir_engine::Frontier;

/// Bounds the work that one row with a stray date can cause.
const MAX_BEATS: i64 = 20_000;
const HOUR_NS: i64 = 3_600_000_000_000;
/// 2025-01-01.
const TICK_EPOCH_NS: i64 = 1_735_689_600_000_000_000;

/// Is committed with a partition's offset. Times are positive, so 0 stands for "nothing yet".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Pace {
    pub mark_ns: i64,
    #[serde(flatten)]
    pub frontier: Frontier,
    /// Read to its end, and silent since.
    pub is_idle: bool,
    /// It has been flowing at the present time for the idle time.
    pub is_leading: bool,
    /// Its rows flow, but are dated well before those of a leading partition.
    pub is_lagging: bool,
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
