//! Where in a source the rows of a given age begin.

use serde::{Deserialize, Serialize};

use super::trail::Offsets;
use crate::source::Bookmark;

const LEAST_GAP_NS: i64 = 5_000_000_000;

/// Oldest first, and further apart the older they are. The first is where the pipeline began to read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Landmarks {
    topic_id: Option<String>,
    list: Vec<Landmark>,
    /// The latest event time of all rows so far, believed or not.
    pub newest_ns: i64,
}

/// No row before the offsets has a later time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Landmark {
    newest_ns: i64,
    offsets: Offsets,
}

impl Landmarks {
    /// Of a source that was read up to `bookmark` without any being kept.
    pub fn unknown(bookmark: &Bookmark, newest_ns: i64) -> Self {
        let origin = Landmark { newest_ns: 0, offsets: Offsets::new() };
        Self { topic_id: bookmark.topic_id.clone(), list: vec![origin], newest_ns }
    }

    /// Call at each checkpoint.
    pub fn pass(&mut self, bookmark: &Bookmark) {
        let offsets = bookmark.next_offsets.clone();
        let is_another_topic = self.topic_id.is_some() && self.topic_id != bookmark.topic_id;
        self.topic_id.clone_from(&bookmark.topic_id);
        let Some(last) = self.list.last().filter(|_| !is_another_topic) else {
            self.list = vec![Landmark { newest_ns: 0, offsets }];
            return;
        };
        if self.newest_ns - last.newest_ns < LEAST_GAP_NS {
            return;
        }
        self.list.push(Landmark { newest_ns: self.newest_ns, offsets });
        for middle in (2..self.list.len() - 1).rev() {
            let (before_ns, after_ns) = (self.list[middle - 1].newest_ns, self.list[middle + 1].newest_ns);
            if after_ns - before_ns <= (self.newest_ns - after_ns) / 2 {
                self.list.remove(middle);
            }
        }
    }

    /// Offsets before which no row is as late as `since_ns`.
    pub fn before(&self, since_ns: i64) -> Offsets {
        self.list.get(self.position(since_ns)).map(|landmark| landmark.offsets.clone()).unwrap_or_default()
    }

    /// Where the pipeline began to read a partition.
    pub fn origin(&self, partition: i32) -> i64 {
        self.list.first().and_then(|origin| origin.offsets.get(&partition)).copied().unwrap_or(0)
    }

    /// A time that no row before `offset` exceeds.
    pub fn newest_before(&self, partition: i32, offset: i64) -> i64 {
        let is_past = |landmark: &&Landmark| landmark.offsets.get(&partition).is_some_and(|&at| at >= offset);
        self.list.iter().find(is_past).map_or(self.newest_ns, |landmark| landmark.newest_ns)
    }

    /// Only those that a rebuild from `since_ns` on is likely to use.
    pub fn abridged(&self, since_ns: i64) -> Self {
        let used = self.position(since_ns);
        let listed = self.list.iter().enumerate().filter(|(at, _)| *at == 0 || (used..used + 3).contains(at));
        Self { list: listed.map(|(_, landmark)| landmark.clone()).collect(), ..self.clone() }
    }

    fn position(&self, since_ns: i64) -> usize {
        self.list.iter().rposition(|landmark| landmark.newest_ns < since_ns).unwrap_or(0)
    }
}
