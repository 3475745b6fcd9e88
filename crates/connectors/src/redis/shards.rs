//! The parts of a Redis that can lose their data apart from each other.

use redis::{Cmd, ErrorKind, RedisResult, ServerErrorKind};

use super::slot::Slot;

/// Behind one endpoint, the shards are unknown. This many equal ranges of slots stand for them.
const ASSUMED_RANGES: u16 = 128;

#[derive(Clone, PartialEq, Eq)]
pub struct Shards {
    /// The lowest slot of each shard. None for a server without slots.
    lowest: Vec<Option<Slot>>,
    /// The first slot of each range and the number of its shard, in order. Empty without slots.
    ranges: Vec<(Slot, usize)>,
}

impl Shards {
    /// A script that does nothing, with keys of two slots that sinks and the server may both name.
    pub fn question() -> Cmd {
        redis::cmd("EVAL").arg("return 1").arg(2).arg("lifted:{a}").arg("lifted:{b}").clone()
    }

    /// Of a server that greets as a single one.
    pub fn from_answer(answer: RedisResult<()>) -> RedisResult<Self> {
        match answer {
            Ok(()) => Ok(Self { lowest: vec![None], ranges: Vec::new() }),
            Err(error) if error.kind() == ErrorKind::Server(ServerErrorKind::CrossSlot) => {
                let firsts = Slot::all().step_by((Slot::COUNT / ASSUMED_RANGES).into());
                Ok(Self::of_ranges(firsts.zip(0..).collect()))
            }
            Err(error) => Err(error),
        }
    }

    /// Shards are numbered in the order of their first ranges.
    pub(super) fn of_ranges(ranges: Vec<(Slot, usize)>) -> Self {
        let mut lowest = Vec::new();
        for &(first, shard) in &ranges {
            if shard == lowest.len() {
                lowest.push(Some(first));
            }
        }
        Self { lowest, ranges }
    }

    /// Whether a script must keep to one slot.
    pub fn has_slots(&self) -> bool {
        !self.ranges.is_empty()
    }

    /// A key of this `kind` on each shard, by the shard's number.
    pub fn key_on_each(&self, kind: &str) -> Vec<String> {
        self.lowest.iter().map(|slot| slot.map_or_else(|| kind.to_owned(), |slot| slot.key(kind))).collect()
    }

    pub(super) fn number_of(&self, key: &str) -> usize {
        if !self.has_slots() {
            return 0;
        }
        let slot = Slot::of(key);
        self.ranges[self.ranges.partition_point(|&(first, _)| first <= slot).saturating_sub(1)].1
    }
}
