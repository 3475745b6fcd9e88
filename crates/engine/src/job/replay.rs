//! Reads records that a job has read before. Nothing is counted or written.

use std::collections::BTreeMap;
use std::time::Duration;

use super::intake::{batches_per_poll, route};
use super::setup::Setup;
use crate::commit::{Landmarks, Offsets, Progress};
use crate::error::Error;
use crate::ingest::Readers;
use crate::runtime::{Dataflow, Exchanged};
use crate::source::{Bookmark, RawBatch, Span};
use crate::stats::Rebuild;
use crate::wall::format_time;

/// A record may be stamped this long before its event time, and still be accepted.
const MARGIN_NS: i64 = 3_600_000_000_000;
const IDLE_PAUSE: Duration = Duration::from_millis(50);
const REPORT_INTERVAL_NS: i64 = 5_000_000_000;
/// So many of a partition's first rows show how recent the deleted ones can have been. One may be late.
const FIRST_ROWS: usize = 8;

/// Is called between the steps of a replay, and may end it.
pub(super) type Meanwhile<'a> = &'a mut dyn FnMut() -> Result<(), Error>;

pub(super) struct Replay<'a> {
    pub setup: &'a Setup,
    pub readers: &'a mut Readers,
    meanwhile: Meanwhile<'a>,
    /// By source, if it has deleted rows that were needed: the latest time that they can have had.
    pub lost: BTreeMap<usize, i64>,
    reported_at_ns: i64,
}

impl<'a> Replay<'a> {
    pub fn new(setup: &'a Setup, readers: &'a mut Readers, meanwhile: Meanwhile<'a>) -> Self {
        Self { setup, readers, meanwhile, lost: BTreeMap::new(), reported_at_ns: setup.retries.wall.now_ns() }
    }

    /// Runs the records of `source` from `since_ns` on and before the bookmarks of `saved` up to the
    /// exchanges of `dataflow`, and gives them to `take`.
    pub fn read(
        &mut self,
        source: usize,
        since_ns: i64,
        saved: &Progress,
        dataflow: &mut Dataflow,
        mut take: impl FnMut(Vec<Exchanged>, &mut Dataflow) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let table = &self.setup.pipeline.sources[source].table.name;
        let Some(bookmark) = saved.bookmarks.get(table).filter(|of| of.has_moved()) else { return Ok(()) };
        tracing::info!(pipeline = self.setup.config.name, topic = bookmark.topic, "rebuilding state");
        let span = Span::Replay { since_ns: since_ns.saturating_sub(MARGIN_NS).max(0) };
        self.readers.readers[source].source.start(Some(bookmark), span)?;
        let from = self.positions(source);
        let mut oldest = self.readers.readers[source].source.oldest()?;
        oldest.retain(|partition, oldest| from.get(partition) == Some(oldest));
        let frontiers = saved.frontiers.get(table).into_iter().flatten();
        let newest = frontiers.map(|(&id, of)| (id, of.newest_ns.max(of.unconfirmed_ns))).collect();
        let landmarks = saved.landmarks.get(table).cloned().unwrap_or_default();
        if self.survey(source, since_ns, &Truncated { oldest, bookmark, landmarks: &landmarks, newest })? {
            self.readers.readers[source].source.start(Some(bookmark), span)?;
        }
        while !self.readers.readers[source].source.open_partitions().is_empty() {
            let batches = self.poll(source, &[])?;
            let (admission, wall) = (&self.readers.readers[source].admission, &self.setup.retries.wall);
            let routed = route(admission, source, &batches, &dataflow.router(), Some(wall.now_ns()))?;
            take(routed.into_iter().flat_map(|(_, routed)| routed.produced.exchanged).collect(), dataflow)?;
            let done = distance(&from, &self.positions(source));
            self.report(Rebuild { done, total: distance(&from, &bookmark.next_offsets) });
            if batches.is_empty() {
                self.rest(source)?;
            }
        }
        Ok(())
    }

    /// Notes whether rows from `since_ns` on are among those that have been deleted. Returns whether that
    /// has moved the source.
    pub fn survey(&mut self, source: usize, since_ns: i64, truncated: &Truncated) -> Result<bool, Error> {
        let Truncated { oldest, bookmark, landmarks, newest } = truncated;
        let mut bounds = BTreeMap::new();
        for (&id, &offset) in oldest.iter().filter(|(id, offset)| **offset > landmarks.origin(**id)) {
            let bound_ns =
                landmarks.newest_before(id, offset).min(newest.get(&id).copied().unwrap_or(i64::MAX));
            bounds.extend((bound_ns >= since_ns).then_some((id, bound_ns)));
        }
        if bounds.is_empty() {
            return Ok(false);
        }
        let mut start = Bookmark { leader_epochs: BTreeMap::new(), ..(*bookmark).clone() };
        start.next_offsets.extend(oldest);
        self.readers.readers[source].source.start(Some(&start), Span::UntilCaughtUp)?;
        let delay_ns = self.setup.pipeline.sources[source].table.event_time.map(|time| time.delay_ns);
        let mut unseen = Vec::from_iter(bounds.keys().copied().filter(|_| delay_ns.is_some()));
        loop {
            let mut open = self.readers.readers[source].source.open_partitions();
            unseen.retain(|id| open.contains(id));
            open.retain(|id| !unseen.contains(id));
            if unseen.is_empty() {
                break;
            }
            let batches = self.poll(source, &open)?;
            for batch in &batches {
                let admitted = self.readers.readers[source].admission.admit(batch, None)?;
                let first_ns =
                    admitted.times.iter().copied().filter(|&time_ns| time_ns > 0).take(FIRST_ROWS).max();
                if let Some(first_ns) = first_ns.filter(|_| unseen.contains(&batch.partition)) {
                    bounds
                        .entry(batch.partition)
                        .and_modify(|of| *of = (first_ns + delay_ns.unwrap_or(0)).min(*of));
                    unseen.retain(|&id| id != batch.partition);
                }
            }
            if batches.is_empty() {
                self.rest(source)?;
            }
        }
        if let Some(&lost_ns) = bounds.values().max().filter(|&&lost_ns| lost_ns >= since_ns) {
            self.note_loss(source, lost_ns);
        }
        Ok(true)
    }

    pub fn note_loss(&mut self, source: usize, lost_ns: i64) {
        let (pipeline, table) = (&self.setup.config.name, &self.readers.readers[source].table);
        let until = (lost_ns > 0).then(|| format_time(lost_ns));
        tracing::warn!(pipeline, table, until, "Kafka has deleted records that the rebuild needs");
        self.lost.entry(source).and_modify(|known_ns| *known_ns = lost_ns.max(*known_ns)).or_insert(lost_ns);
    }

    pub fn poll(&mut self, source: usize, paused: &[i32]) -> Result<Vec<RawBatch>, Error> {
        self.pass()?;
        let reader = &mut self.readers.readers[source];
        let batches = reader.source.poll(paused, batches_per_poll(&self.setup.config))?;
        if reader.admission.decoder.prepare(&batches).is_err() {
            self.setup.retries.retry("schema registry", || reader.admission.decoder.prepare(&batches))?;
        }
        Ok(batches)
    }

    /// After a poll that gave nothing. Returns the partitions that are known to have no more.
    pub fn rest(&mut self, source: usize) -> Result<Vec<i32>, Error> {
        self.setup.retries.wall.pause(IDLE_PAUSE);
        Ok(self.readers.ends_of(source)?.iter().filter(|end| end.lag == 0).map(|end| end.partition).collect())
    }

    pub fn positions(&self, source: usize) -> Offsets {
        self.readers.readers[source].source.bookmark().next_offsets
    }

    pub fn report(&mut self, rebuild: Rebuild) {
        let Setup { retries, config, .. } = self.setup;
        retries.monitor.stats().rebuild = Some(rebuild);
        if retries.wall.now_ns() - self.reported_at_ns >= REPORT_INTERVAL_NS {
            self.reported_at_ns = retries.wall.now_ns();
            tracing::info!(pipeline = config.name, "rebuilding: {rebuild}");
        }
    }

    /// Lets the rest of the job get on. Fails if it has been asked to stop.
    pub fn pass(&mut self) -> Result<(), Error> {
        if self.setup.retries.monitor.is_stopping() {
            return Err(Error::Interrupted("the rebuild".to_owned()));
        }
        (self.meanwhile)()
    }
}

/// The partitions of a source whose oldest record may be too recent.
pub(super) struct Truncated<'a> {
    pub oldest: Offsets,
    /// How far the source had been read.
    pub bookmark: &'a Bookmark,
    pub landmarks: &'a Landmarks,
    /// The latest event time of each partition, where that is known.
    pub newest: BTreeMap<i32, i64>,
}

/// How many offsets lie between.
pub(super) fn distance(from: &Offsets, to: &Offsets) -> i64 {
    to.iter().map(|(partition, end)| (end - from.get(partition).unwrap_or(&0)).max(0)).sum()
}
