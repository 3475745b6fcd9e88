//! Rebuilds a lost state and its outbox from the sources, by the ledger.
//!
//! The job reads back as far as its operators need, and goes through each point that the ledger names.
//! Results that a sink has had are dropped. The others make the same parcels again, under the same stamps.

use std::collections::BTreeMap;

use weir_plan::Retractions;
use weir_state::{Files, SavedRows};

use super::history::look_backs;
use super::opened::Opened;
use super::replay::{Replay, Truncated};
use super::retrace::Retrace;
use super::setup::Setup;
use crate::commit::{
    Dated, Entry, Head, Load, MAX_UNSAVED_BYTES, Outbox, Outputs, Parcel, Point, Progress, Queue, SinkBatch,
};
use crate::dead_letter::DEAD_LETTERS;
use crate::error::Error;
use crate::runtime::Produced;
use crate::source::{Bookmark, Span};

const EDIT_LATER: &str = "Rebuild the state with the SQL that ran last, and edit it then";

/// `opened` has no state at first. Afterwards it is as the job was at the ledger's last point.
pub(super) fn recover(
    head: &Head,
    entry: &Entry,
    replay: &mut Replay,
    opened: &mut Opened,
    outputs: &mut Outputs,
) -> Result<Outbox, Error> {
    let setup = replay.setup;
    let points = entry.points();
    let (Some(first), Some(last)) = (points.first(), points.last()) else {
        return Err(Error::Ledger("names no place in the sources".to_owned()));
    };
    check_updated_sinks(entry, setup, &opened.restored.template)?;
    let from = starting_bookmarks(entry, first, replay)?;
    opened.note_losses(replay, |_| true);
    setup.withhold(&mut opened.dataflow.graph, &opened.restored.template, first.clock_ns);

    let mut sorter = Sorter::new(setup, head, entry, opened.dataflow.files());
    let mut retrace = Retrace::start(replay, &from)?;
    retrace.goal = (*last.offsets).clone();
    // A result that existed only on the way, for lack of a late row, would count as one that the sinks have had.
    retrace.reserve_ns = setup.pipeline.sinks.iter().map(|sink| sink.grace_ns).max().unwrap_or(0);
    for point in &points {
        retrace.go_to(point, replay, &mut opened.dataflow, &mut |mut produced: Produced, letters| {
            produced.results.retain(|(sink, _)| sorter.wants(&setup.pipeline.sinks[*sink].table.name, point));
            outputs.write(produced.results, produced.lost)?;
            outputs.report(&letters)?;
            if outputs.unsaved_bytes >= MAX_UNSAVED_BYTES {
                sorter.sort(outputs.take_unsaved()?, point)
            } else {
                Ok(())
            }
        })?;
        sorter.sort(outputs.take_unsaved()?, point)?;
        retrace.reserve_ns = 0;
    }
    outputs.start_counting_anew();

    let mut frontiers: BTreeMap<String, BTreeMap<_, _>> = BTreeMap::new();
    for ((source, partition), frontier) in retrace.frontiers {
        frontiers
            .entry(setup.pipeline.sources[source].table.name.clone())
            .or_default()
            .insert(partition, frontier);
    }
    opened.progress = Progress {
        watermark_ns: last.watermark_ns,
        clock_ns: last.clock_ns,
        bookmarks: entry.bookmarks.clone(),
        frontiers,
        trail: entry.trail.clone(),
        landmarks: entry.landmarks.clone(),
        ..Progress::default()
    };
    Ok(sorter.outbox)
}

/// A sink of updating rows gets only differences, so a rebuild must arrive at the very rows that it has.
fn check_updated_sinks(entry: &Entry, setup: &Setup, template: &Progress) -> Result<(), Error> {
    for table in setup.pipeline.sinks.iter().map(|sink| &sink.table.name) {
        let Some(own) = template.updating_rows(table) else { continue };
        let cursor = entry.cursors.get(table);
        if cursor.is_none_or(|cursor| cursor.rows_identity.as_ref().is_some_and(|held| *held != own)) {
            return Err(Error::Ledger(format!(
                "shows that `{table}` has other rows than this SQL gives. {EDIT_LATER}"
            )));
        }
    }
    Ok(())
}

/// By source table. Notes in `replay` what the sources have lost.
fn starting_bookmarks(
    entry: &Entry,
    first: &Point,
    replay: &mut Replay,
) -> Result<BTreeMap<String, Bookmark>, Error> {
    let pipeline = &replay.setup.pipeline;
    let look_backs = look_backs(pipeline);
    let keeps_rows = entry.cursors.values().any(|cursor| cursor.kept_since_ns.is_some());
    let mut from = BTreeMap::new();
    for (source, planned) in pipeline.sources.iter().enumerate().filter(|(_, of)| !of.is_constant) {
        let table = &planned.table.name;
        let Some((bookmark, landmarks)) = entry.bookmarks.get(table).zip(entry.landmarks.get(table)) else {
            return Err(Error::Ledger(format!("knows no source `{table}`. {EDIT_LATER}")));
        };
        let reader = &mut replay.readers.readers[source].source;
        reader.start(Some(bookmark), Span::Endless)?;
        if reader.bookmark().topic_id != bookmark.topic_id {
            replay.note_loss(source, landmarks.newest_ns);
            continue;
        }
        let (mut oldest, since_ns) = (reader.oldest()?, entry.since_ns(look_backs[table]));
        let mut offsets = first.offsets.get(table).cloned().unwrap_or_else(|| landmarks.before(0));
        if look_backs[table] != Some(0) || keeps_rows {
            let wanted = landmarks.before(since_ns);
            oldest.retain(|partition, oldest| *oldest > wanted.get(partition).copied().unwrap_or(0));
            // Never past the point, so that the source complains if records of undelivered results are gone.
            for (partition, offset) in &mut offsets {
                *offset = oldest.get(partition).or(wanted.get(partition)).copied().unwrap_or(0).min(*offset);
            }
            if look_backs[table] != Some(0) {
                replay.survey(
                    source,
                    since_ns,
                    &Truncated { oldest, bookmark, landmarks, newest: BTreeMap::new() },
                )?;
            }
        }
        from.insert(
            table.clone(),
            Bookmark { next_offsets: offsets, leader_epochs: BTreeMap::new(), ..bookmark.clone() },
        );
    }
    Ok(from)
}

/// Puts the results where the lost outbox had them.
struct Sorter<'a> {
    outbox: Outbox,
    /// By mirror: from when on its delivered rows are to be kept. Earlier ones may be of half a window.
    kept_since: BTreeMap<&'a str, i64>,
    files: Files,
    wall_ns: i64,
}

impl<'a> Sorter<'a> {
    fn new(setup: &Setup, head: &Head, entry: &'a Entry, files: &Files) -> Self {
        let (pipeline, wall_ns) = (&setup.pipeline, setup.retries.wall.now_ns());
        let mut outbox = Outbox::new(head.stamp.clone(), entry.trail.clone());
        outbox.writers.push(head.token());
        let mut kept_since = BTreeMap::new();
        for (table, cursor) in &entry.cursors {
            let parcels =
                cursor.parcels.iter().map(|end| Parcel::new(end.clone(), Load::new(wall_ns))).collect();
            outbox.queues.insert(table.clone(), Queue { parcels, ..Queue::after(cursor.delivered.clone()) });
            let inputs =
                pipeline.sinks.iter().filter(|sink| sink.table.name == *table).flat_map(|sink| &sink.inputs);
            let is_updating = inputs
                .map(|&input| pipeline.nodes[input].properties.timing.retractions())
                .any(|of| of == Retractions::Always);
            kept_since.extend(
                cursor
                    .kept_since_ns
                    .map(|since_ns| (&table[..], if is_updating { i64::MIN } else { since_ns })),
            );
        }
        Self { outbox, kept_since, files: files.clone(), wall_ns }
    }

    /// Rows that the sink has had may still give dead letters that are to come.
    fn wants(&self, table: &str, point: &Point) -> bool {
        self.lacks(table, point) || self.lacks(DEAD_LETTERS, point) || self.kept_since.contains_key(table)
    }

    fn lacks(&self, table: &str, point: &Point) -> bool {
        self.outbox.queues.get(table).is_some_and(|queue| queue.delivered.trail.number() < point.number)
    }

    /// The rows came on the way to `point`.
    fn sort(&mut self, batches: Vec<SinkBatch>, point: &Point) -> Result<(), Error> {
        for SinkBatch { table, rows, .. } in batches {
            if self.lacks(&table, point) {
                let queue = self.outbox.queue(&table);
                for rows in SavedRows::write(&self.files, [&rows])? {
                    match queue.parcels.iter_mut().find(|parcel| parcel.end.trail.number() >= point.number) {
                        Some(parcel) => parcel.load.parts.push(rows),
                        None => _ = queue.add(rows, self.wall_ns),
                    }
                }
            } else if let Some(&since_ns) = self.kept_since.get(&table[..]) {
                let all = Dated::of(&rows, 0);
                let mut kept = all
                    .take(&Vec::from_iter((0..rows.num_rows()).filter(|&row| all.due_ns[row] >= since_ns)))?;
                // They were given at about the time that they were due.
                let given_ms = |&due_ns: &i64| if due_ns > 0 { due_ns.min(self.wall_ns) } else { self.wall_ns } / 1_000_000;
                kept.given_ms = kept.due_ns.iter().map(given_ms).collect();
                let due_ns = kept.due_ns.clone();
                for rows in SavedRows::write(&self.files, [&kept.into_batch()?])? {
                    self.outbox.queue(&table).kept.push(rows, &due_ns);
                }
            }
        }
        Ok(())
    }
}
