//! What each sink has had, and is still to get. It is part of every checkpoint.

use std::collections::{BTreeMap, VecDeque};

use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::record_batch::RecordBatch;
use serde::{Deserialize, Serialize};
use weir_state::{Checkpoint, Files, SavedRows, Stamp};

use super::kept::Kept;
use super::trail::Trail;
use crate::error::Error;
use crate::stats::Backlog;

/// While a sink is behind, its rows gather into parcels of about this size, so that it catches up in few writes.
const PARCEL_BYTES: usize = 16 << 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Outbox {
    /// The latest that any parcel was given.
    pub stamp: Stamp,
    /// Who may have written the ledger last, if that belongs to this state.
    pub writers: Vec<String>,
    /// It has, or has had, all rows up to here.
    pub trail: Trail,
    /// By sink table.
    pub queues: BTreeMap<String, Queue>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Queue {
    /// The sink has all rows up to here.
    pub delivered: Milestone,
    pub parcels: VecDeque<Parcel>,
    /// The rows after those, which no sink has been offered.
    pub open: Option<Load>,
    /// Of a mirror.
    pub kept: Kept,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Milestone {
    /// Of the last parcel up to here.
    pub stamp: Stamp,
    pub trail: Trail,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Parcel {
    pub end: Milestone,
    pub load: Load,
    /// It comes from a checkpoint of format 3 or earlier.
    pub is_former: bool,
    /// The ledger names it as the sink's next. So none before it is ever delivered again.
    #[serde(skip)]
    pub is_announced: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Load {
    pub parts: Vec<SavedRows>,
    /// The wall time at which its first rows were saved.
    pub since_ns: i64,
    /// How many rows this process had given the sink by its end. None if another process gave them.
    #[serde(skip)]
    pub given: Option<u64>,
}

impl Outbox {
    pub fn new(stamp: Stamp, trail: Trail) -> Self {
        Self { stamp, writers: Vec::new(), trail, queues: BTreeMap::new() }
    }

    /// That of a checkpoint of any format, which has come as far as `trail`.
    pub fn of(checkpoint: &Checkpoint, trail: &Trail, wall_ns: i64) -> Result<Self, Error> {
        if let Some(outbox) = checkpoint.deliveries()? {
            return Ok(outbox);
        }
        let mut outbox = Self::new(checkpoint.stamp().clone(), trail.clone());
        let end = outbox.milestone();
        for (table, rows) in checkpoint.undelivered()? {
            let load = Load { parts: vec![rows], ..Load::new(wall_ns) };
            outbox
                .queue(&table)
                .parcels
                .push_back(Parcel { is_former: true, ..Parcel::new(end.clone(), load) });
        }
        Ok(outbox)
    }

    /// A sink that is new to it has had nothing, and gets rows from here on.
    pub fn queue(&mut self, table: &str) -> &mut Queue {
        let stamp = Stamp { number: 0, ..self.stamp.clone() };
        let new = || Queue::after(Milestone { stamp, trail: self.trail.clone() });
        self.queues.entry(table.to_owned()).or_insert_with(new)
    }

    /// Keeps queues for exactly these sinks. Fails if another is still to get rows.
    pub fn serve<'a>(&mut self, tables: impl Iterator<Item = &'a String> + Clone) -> Result<(), Error> {
        let mut dropped = self.queues.iter().filter(|(table, _)| !tables.clone().any(|of| of == *table));
        if let Some((table, _)) = dropped.find(|(_, queue)| !queue.is_empty()) {
            return Err(Error::OrphanedRows { table: table.clone() });
        }
        self.queues.retain(|table, _| tables.clone().any(|of| of == table));
        tables.for_each(|table| _ = self.queue(table));
        Ok(())
    }

    /// Whether some sink waits for a manifest or for the ledger.
    pub fn holds_up_a_sink(&self) -> bool {
        self.queues.values().any(|queue| !queue.is_empty() && queue.announced().is_none())
    }

    /// Makes parcels of the open rows that are `chosen`. They must be saved before they are announced.
    pub fn seal(&mut self, chosen: fn(&Queue) -> bool) {
        if self.queues.values().any(|queue| queue.open.is_some() && chosen(queue)) {
            self.stamp = self.stamp.next();
        }
        let end = self.milestone();
        for queue in self.queues.values_mut() {
            if queue.is_empty() {
                queue.delivered.trail = end.trail.clone();
            } else if chosen(queue) {
                queue.parcels.extend(queue.open.take().map(|load| Parcel::new(end.clone(), load)));
            }
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = &SavedRows> {
        let waiting = self.queues.values().flat_map(Queue::loads).flat_map(|load| &load.parts);
        waiting.chain(self.queues.values().flat_map(|queue| queue.kept.rows()))
    }

    fn milestone(&self) -> Milestone {
        Milestone { stamp: self.stamp.clone(), trail: self.trail.clone() }
    }
}

impl Queue {
    pub fn after(delivered: Milestone) -> Self {
        Self { delivered, parcels: VecDeque::new(), open: None, kept: Kept::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.loads().next().is_none()
    }

    pub fn announced(&self) -> Option<&Parcel> {
        self.parcels.front().filter(|parcel| parcel.is_announced)
    }

    pub fn loads(&self) -> impl Iterator<Item = &Load> {
        self.parcels.iter().map(|parcel| &parcel.load).chain(&self.open)
    }

    pub fn add(&mut self, rows: SavedRows, wall_ns: i64) -> &mut Load {
        let open = self.open.get_or_insert_with(|| Load::new(wall_ns));
        open.parts.push(rows);
        open
    }

    pub fn wants_sealing(&self) -> bool {
        self.open.as_ref().is_some_and(|open| self.parcels.is_empty() || open.bytes() >= PARCEL_BYTES)
    }

    pub fn backlog(&self) -> Backlog {
        Backlog {
            rows: self.loads().flat_map(|load| &load.parts).map(|part| part.count).sum(),
            bytes: self.loads().map(Load::bytes).sum(),
            since_ns: self.loads().next().map(|load| load.since_ns),
        }
    }
}

impl Parcel {
    pub fn new(end: Milestone, load: Load) -> Self {
        Self { end, load, is_former: false, is_announced: false }
    }
}

impl Load {
    pub fn new(since_ns: i64) -> Self {
        Self { parts: Vec::new(), since_ns, given: None }
    }

    pub fn bytes(&self) -> usize {
        self.parts.iter().map(SavedRows::bytes).sum()
    }

    /// None if it has no rows.
    pub fn read(&self, files: &Files) -> Result<Option<RecordBatch>, Error> {
        let batches = self.parts.iter().map(|part| part.read(files)).collect::<Result<Vec<_>, _>>()?;
        Ok(batches.first().map(|first| concat_batches(first.schema_ref(), &batches)).transpose()?)
    }
}
