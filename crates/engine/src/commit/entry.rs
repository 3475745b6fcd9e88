//! What the ledger holds: enough for a job without state to write nothing twice.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weir_state::Stamp;

use super::landmarks::Landmarks;
use super::outbox::{Milestone, Outbox};
use super::progress::Progress;
use super::trail::{Point, Trail};
use crate::error::Error;
use crate::source::Bookmark;

const FORMAT: u32 = 2;
/// Of each sink. A rebuild makes one parcel of all rows after these.
const MAX_PARCELS: usize = 64;

/// Says whose the ledger is.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Head {
    format: u32,
    /// The leader that wrote it.
    pub writer: String,
    /// Rises with each write, so that others can see that the writer lives.
    pub beat: u64,
    pub has_stopped: bool,
    pub stamp: Stamp,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Entry {
    pub trail: Trail,
    /// By source table, like the next.
    pub bookmarks: BTreeMap<String, Bookmark>,
    pub landmarks: BTreeMap<String, Landmarks>,
    /// By sink table.
    pub cursors: BTreeMap<String, Cursor>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub delivered: Milestone,
    /// The ends of the next parcels. The sink may have had the first.
    pub parcels: Vec<Milestone>,
    /// Of a mirror: no row that it should still have was due earlier.
    pub kept_since_ns: Option<i64>,
    /// Of a sink of updating rows: which it holds.
    pub rows_identity: Option<String>,
}

impl Head {
    pub fn new(writer: &str, beat: u64, has_stopped: bool, stamp: &Stamp) -> Self {
        Self { format: FORMAT, writer: writer.to_owned(), beat, has_stopped, stamp: stamp.clone() }
    }

    pub fn parse(text: &str) -> Result<Self, Error> {
        match parsed::<serde_json::Value>(text.as_bytes())?["format"].as_u64() {
            Some(format) if format > FORMAT.into() => Err(Error::Ledger(format!(
                "has format {format}, and this Weir reads up to {FORMAT}. Upgrade Weir"
            ))),
            _ => parsed(text.as_bytes()),
        }
    }

    /// Stands for this very write among the writers of a state that was rebuilt from it.
    pub fn token(&self) -> String {
        format!("{}@{}", self.writer, self.beat)
    }

    /// Whether `outbox` knows of all that has been announced.
    pub fn is_known_to(&self, outbox: &Outbox) -> bool {
        let is_own = outbox.writers.contains(&self.writer) || outbox.writers.contains(&self.token());
        is_own && self.stamp.number <= outbox.stamp.number
    }
}

impl Entry {
    /// `look_backs` say for each source table how much older than the watermark a row can be and still
    /// count, if there is a bound.
    pub fn of(outbox: &Outbox, progress: &Progress, look_backs: &BTreeMap<String, Option<i64>>) -> Self {
        let cursors = outbox.queues.iter().map(|(table, queue)| {
            let parcels = queue.parcels.iter().take(MAX_PARCELS).map(|parcel| parcel.end.clone()).collect();
            let kept_since_ns = queue.kept.since_ns();
            let (delivered, rows_identity) = (queue.delivered.clone(), progress.updating_rows(table));
            (table.clone(), Cursor { delivered, parcels, kept_since_ns, rows_identity })
        });
        let mut entry = Self {
            trail: outbox.trail.clone(),
            bookmarks: progress.bookmarks.clone(),
            landmarks: BTreeMap::new(),
            cursors: cursors.collect(),
        };
        for (table, landmarks) in &progress.landmarks {
            let since_ns = entry.since_ns(look_backs.get(table).copied().flatten());
            entry.landmarks.insert(table.clone(), landmarks.abridged(since_ns));
        }
        entry
    }

    pub fn parse(body: &[u8]) -> Result<Self, Error> {
        parsed(body)
    }

    /// All that it names, in their order.
    pub fn points(&self) -> Vec<&Point> {
        let milestones =
            self.cursors.values().flat_map(|cursor| cursor.parcels.iter().chain([&cursor.delivered]));
        let points =
            milestones.map(|milestone| &milestone.trail).chain([&self.trail]).flat_map(Trail::points);
        BTreeMap::from_iter(points.map(|point| (point.number, point))).into_values().collect()
    }

    /// The earliest event time that a rebuild needs of a source with this look-back.
    pub fn since_ns(&self, look_back_ns: Option<i64>) -> i64 {
        let watermarks = self.points().into_iter().map(|point| point.watermark_ns);
        let first_ns =
            watermarks.chain(self.cursors.values().filter_map(|cursor| cursor.kept_since_ns)).min();
        first_ns.zip(look_back_ns).map_or(0, |(first_ns, back_ns)| first_ns.saturating_sub(back_ns))
    }
}

fn parsed<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|error| Error::Ledger(format!("cannot be read: {error}")))
}
