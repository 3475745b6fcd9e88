//! The latest checkpoint on a disk, and how it is replaced.

use std::io;
use std::sync::Arc;

use arrow::record_batch::RecordBatch;
use serde::Serialize;
use serde_json::Value;

use super::manifest::{FORMAT, Manifest};
use super::stamp::Stamp;
use crate::codec::{from_ipc, to_ipc};
use crate::disk::{DataFile, Disk, Extent, Files};
use crate::error::{Error, Result};
use crate::segment::store;
use crate::state::{Frozen, SavedState, State};

const MANIFEST: &str = "manifest";

/// Rows for one sink.
#[derive(Clone, Debug)]
pub struct SinkBatch {
    pub table: String,
    pub rows: RecordBatch,
}

/// A job at one instant.
pub struct Snapshot {
    progress: serde_json::Result<Value>,
    states: Vec<Vec<Frozen>>,
    /// The rows produced since the snapshot before.
    pub outbox: Vec<SinkBatch>,
}

impl Snapshot {
    pub fn new(progress: &impl Serialize, outbox: Vec<SinkBatch>) -> Self {
        Self { progress: serde_json::to_value(progress), states: Vec::new(), outbox }
    }

    /// Adds the next operator, from what each thread has of it. Nothing is copied.
    pub fn add<'a>(&mut self, shares: impl IntoIterator<Item = &'a State>) {
        let mut frozen = Vec::new();
        shares.into_iter().for_each(|state| state.freeze(&mut frozen));
        self.states.push(frozen);
    }
}

pub struct Checkpoints {
    files: Files,
    latest: Manifest,
}

impl Checkpoints {
    /// Opens the latest checkpoint. In an empty folder, or to `start_over`, writes an empty one.
    pub fn open(disk: Box<dyn Disk>, start_over: bool) -> Result<Self> {
        let names =
            disk.list().map_err(|cause| Error::Disk { action: "list", location: disk.location(), cause })?;
        let files = Files::on(disk.into(), &names);
        if !start_over && names.iter().any(|name| name == MANIFEST) {
            let bytes = files.disk().read(MANIFEST).map_err(|cause| files.failed("read", cause))?;
            let latest = Manifest::decode(&bytes, &files.disk().location())?;
            files.continue_after(latest.sequence);
            return Ok(Self { files, latest });
        }
        if !start_over && !files.is_empty() {
            return Err(files.damaged("its manifest is missing".to_owned()));
        }
        let latest = Manifest {
            format: FORMAT,
            sequence: 0,
            stamp: Stamp::first(start_over),
            progress: Value::Null,
            states: Vec::new(),
            chunks: None,
            outbox: Vec::new(),
        };
        let mut fresh = Self { files, latest };
        fresh.publish().map(|()| fresh)
    }

    /// Where state goes that does not fit in memory, so that a checkpoint need not write it again.
    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn stamp(&self) -> &Stamp {
        &self.latest.stamp
    }

    pub fn format(&self) -> u32 {
        self.latest.format
    }

    pub fn progress(&self) -> &Value {
        &self.latest.progress
    }

    pub fn states(&self) -> &[SavedState] {
        &self.latest.states
    }

    /// Up to format 2: the state of one window, a part at a time.
    pub fn chunks(&self, window: usize) -> impl Iterator<Item = Result<RecordBatch>> {
        let extents = self.latest.chunks.as_ref().and_then(|chunks| chunks.get(window));
        extents.into_iter().flatten().map(|extent| self.read(extent))
    }

    pub fn undelivered(&self) -> Result<Vec<SinkBatch>> {
        let batches = self.latest.outbox.iter();
        batches
            .map(|(table, extent)| Ok(SinkBatch { table: table.clone(), rows: self.read(extent)? }))
            .collect()
    }

    /// Writes only the segments that no file holds yet. Returns the snapshot's outbox.
    pub fn save(&mut self, snapshot: Snapshot) -> Result<Vec<SinkBatch>> {
        let Snapshot { progress, states, outbox } = snapshot;
        store(&self.files, states.iter().flatten().map(|frozen| frozen.segment.as_ref()))?;
        let _kept = self.write_outbox(&outbox)?;
        self.latest.format = FORMAT;
        self.latest.progress = progress.map_err(|error| self.files.failed("write", error.into()))?;
        self.latest.states = states.iter().map(|frozen| SavedState::of(frozen)).collect();
        self.latest.chunks = None;
        self.publish().map(|()| outbox)
    }

    /// Puts `batches` in the place of an outbox that has been delivered, under the next stamp.
    pub fn replace_outbox(&mut self, batches: &[SinkBatch]) -> Result<()> {
        let _kept = self.write_outbox(batches)?;
        self.publish()
    }

    /// Forgets the outbox, so that it is not sent again once the services have forgotten its stamp.
    pub fn mark_delivered(&mut self) -> Result<()> {
        if self.latest.outbox.is_empty() && !self.latest.stamp.takes_over {
            return Ok(());
        }
        self.latest.outbox.clear();
        self.latest.stamp.takes_over = false;
        self.publish()
    }

    /// Returns what keeps the file until the manifest names it.
    fn write_outbox(&mut self, batches: &[SinkBatch]) -> Result<Option<Arc<DataFile>>> {
        self.latest.outbox.clear();
        if batches.is_empty() {
            return Ok(None);
        }
        self.latest.stamp = self.latest.stamp.next();
        self.files.create("outbox", |out| {
            for SinkBatch { table, rows } in batches {
                self.latest.outbox.push((table.clone(), out.write_extent(&to_ipc(rows)?)?));
            }
            Ok(Some(Arc::clone(out.file)))
        })
    }

    fn publish(&mut self) -> Result<()> {
        self.latest.sequence = self.files.sequence();
        self.files.publish(self.latest.files(), || {
            let text = self.latest.encode().map_err(io::Error::other)?;
            self.files.disk().write(MANIFEST, &mut |file| file.write_all(text.as_bytes()))
        })
    }

    fn read(&self, extent: &Extent) -> Result<RecordBatch> {
        let batch = from_ipc(self.files.read(extent)?);
        batch.map_err(|error| self.files.damaged(format!("{} cannot be read: {error}", extent.file)))
    }
}
