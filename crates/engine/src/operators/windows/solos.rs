//! Tells which groups of a frame have just one row of state.
//!
//! Before a regrouping most do, as when a `GROUP BY` drops repeats. Such a group's result follows
//! from its row alone, so it needs no accumulators. Groups are known by a hash: if two share one,
//! both are simply accumulated.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use weir_state::Key;

#[derive(Default)]
pub(super) struct Solos {
    /// The pane of each one's row.
    alone: HashMap<Key, i64>,
    /// The latest pane of each of the other groups.
    accumulated: HashMap<Key, i64>,
    /// How many there were of both when old ones were last dropped.
    swept_count: usize,
}

/// A group that has gained its second row, and the pane of its first.
pub(super) struct Promotion {
    pub group: Key,
    pub pane: i64,
}

impl Solos {
    /// Call once for each row.
    pub fn note(&mut self, group: Key, pane: i64) -> Option<Promotion> {
        if let Some(latest) = self.accumulated.get_mut(&group) {
            *latest = pane.max(*latest);
            return None;
        }
        match self.alone.entry(group) {
            Entry::Vacant(entry) => {
                entry.insert(pane);
                None
            }
            Entry::Occupied(entry) => {
                let first = entry.remove();
                self.accumulated.insert(group, first.max(pane));
                Some(Promotion { group, pane: first })
            }
        }
    }

    pub fn reserve(&mut self, rows: usize) {
        if self.alone.len() >= self.accumulated.len() {
            self.alone.reserve(rows);
        }
    }

    pub fn is_alone(&self, group: Key) -> bool {
        !self.accumulated.contains_key(&group)
    }

    /// Lets go of the groups that have no row from `first` on, once they may be a good part of all.
    pub fn forget_before(&mut self, first: i64) {
        if self.alone.len() + self.accumulated.len() > self.swept_count + self.swept_count / 2 {
            self.alone.retain(|_, pane| *pane >= first);
            self.accumulated.retain(|_, pane| *pane >= first);
            self.swept_count = self.alone.len() + self.accumulated.len();
        }
    }

    pub fn bytes(&self) -> usize {
        (self.alone.capacity() + self.accumulated.capacity()) * (size_of::<(Key, i64)>() + 4)
    }
}
