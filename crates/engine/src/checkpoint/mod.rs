//! Checkpoints: data files that never change, and one manifest that is replaced atomically.

mod disk;
mod manifest;

use std::io;
use std::sync::Arc;

use datafusion::arrow::error::ArrowError;
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::arrow::record_batch::RecordBatch;

pub use disk::{Directory, Disk};
pub(crate) use manifest::{Blob, Progress, WindowProgress};
use manifest::{FORMAT, Manifest};

use crate::error::Error;
use crate::sink::{SinkBatch, Stamp};
use crate::window::Chunk;

const MANIFEST: &str = "manifest";
const DATA_SUFFIX: &str = ".arrows";

/// A job at one instant.
#[derive(Default)]
pub(crate) struct Snapshot {
    pub progress: Progress,
    /// For each of `progress.windows`.
    pub chunks: Vec<Vec<Arc<Chunk>>>,
    /// The rows produced since the snapshot before.
    pub batches: Vec<SinkBatch>,
}

pub(crate) struct Checkpoints {
    disk: Box<dyn Disk>,
    latest: Manifest,
}

impl Checkpoints {
    /// Opens the latest checkpoint. In an empty folder, or to `start_over`, writes an empty one.
    pub fn open(disk: Box<dyn Disk>, start_over: bool) -> Result<Self, Error> {
        let files = disk.list().map_err(|cause| failed(disk.as_ref(), "list", cause))?;
        if !start_over && files.iter().any(|file| file == MANIFEST) {
            let bytes =
                disk.read(MANIFEST, 0, u64::MAX).map_err(|cause| failed(disk.as_ref(), "read", cause))?;
            return Ok(Self { latest: Manifest::decode(&bytes, &disk.location())?, disk });
        }
        let (progress, chunks, outbox) = Default::default();
        let mut fresh = Self {
            disk,
            latest: Manifest {
                format: FORMAT,
                sequence: 0,
                stamp: Stamp::first(start_over),
                progress,
                chunks,
                outbox,
            },
        };
        if !start_over && files.iter().any(|file| file.ends_with(DATA_SUFFIX)) {
            return Err(fresh.damaged("its manifest is missing".to_owned()));
        }
        fresh.publish()?;
        Ok(fresh)
    }

    pub fn stamp(&self) -> &Stamp {
        &self.latest.stamp
    }

    pub fn format(&self) -> u32 {
        self.latest.format
    }

    pub fn progress(&self) -> &Progress {
        &self.latest.progress
    }

    /// The state of one of `progress().windows`.
    pub fn chunks(&self, window: usize) -> impl Iterator<Item = Result<Chunk, Error>> {
        self.latest.chunks.get(window).into_iter().flatten().map(|blob| {
            let chunk = Chunk::new(self.read(blob)?);
            chunk.saved.get_or_init(|| blob.clone());
            Ok(chunk)
        })
    }

    pub fn undelivered(&self) -> Result<Vec<SinkBatch>, Error> {
        self.latest
            .outbox
            .iter()
            .map(|(table, blob)| Ok(SinkBatch { table: table.clone(), rows: self.read(blob)? }))
            .collect()
    }

    /// Writes only the chunks that no earlier checkpoint holds.
    pub fn save(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        self.latest.sequence += 1;
        let unsaved: Vec<&Arc<Chunk>> =
            snapshot.chunks.iter().flatten().filter(|chunk| chunk.saved.get().is_none()).collect();
        for (chunk, blob) in
            unsaved.iter().zip(self.write("state", unsaved.iter().map(|chunk| &chunk.batch).collect())?)
        {
            chunk.saved.get_or_init(|| blob);
        }
        let outbox = self.write("outbox", snapshot.batches.iter().map(|batch| &batch.rows).collect())?;
        if !outbox.is_empty() {
            self.latest.stamp = self.latest.stamp.next();
        }
        self.latest.outbox = snapshot.batches.iter().map(|batch| batch.table.clone()).zip(outbox).collect();
        let blobs =
            |chunks: &Vec<Arc<Chunk>>| chunks.iter().filter_map(|chunk| chunk.saved.get().cloned()).collect();
        self.latest.chunks = snapshot.chunks.iter().map(blobs).collect();
        self.latest.format = FORMAT;
        self.latest.progress = snapshot.progress.clone();
        self.publish()
    }

    /// Puts `batch` in the place of an outbox that has been delivered, under the next stamp.
    pub fn replace_outbox(&mut self, batch: &SinkBatch) -> Result<(), Error> {
        self.latest.sequence += 1;
        let blobs = self.write("outbox", vec![&batch.rows])?;
        self.latest.outbox = blobs.into_iter().map(|blob| (batch.table.clone(), blob)).collect();
        self.latest.stamp = self.latest.stamp.next();
        self.publish()
    }

    /// Forgets the outbox, so that it is not sent again once the services have forgotten its stamp.
    pub fn mark_delivered(&mut self) -> Result<(), Error> {
        if self.latest.outbox.is_empty() && !self.latest.stamp.takes_over {
            return Ok(());
        }
        self.latest.outbox.clear();
        self.latest.stamp.takes_over = false;
        self.publish()
    }

    fn publish(&mut self) -> Result<(), Error> {
        let published = self.latest.encode().map_err(io::Error::other).and_then(|text| {
            self.disk.write(MANIFEST, &mut |file| file.write_all(text.as_bytes()))?;
            let mut unused = self
                .disk
                .list()?
                .into_iter()
                .filter(|file| file.ends_with(DATA_SUFFIX) && !self.latest.uses(file));
            unused.try_for_each(|file| self.disk.remove(&file))
        });
        published.map_err(|cause| failed(self.disk.as_ref(), "write", cause))
    }

    fn write(&mut self, kind: &str, batches: Vec<&RecordBatch>) -> Result<Vec<Blob>, Error> {
        let name = format!("{kind}-{:010}{DATA_SUFFIX}", self.latest.sequence);
        let (mut blobs, mut offset) = (Vec::new(), 0);
        if batches.is_empty() {
            return Ok(blobs);
        }
        let written = self.disk.write(&name, &mut |file| {
            for batch in &batches {
                let bytes = encode(batch).map_err(io::Error::other)?;
                file.write_all(&bytes)?;
                blobs.push(Blob {
                    file: name.clone(),
                    offset,
                    length: bytes.len() as u64,
                    crc32: crc32fast::hash(&bytes),
                });
                offset += bytes.len() as u64;
            }
            Ok(())
        });
        written.map(|()| blobs).map_err(|cause| failed(self.disk.as_ref(), "write", cause))
    }

    fn read(&self, blob: &Blob) -> Result<RecordBatch, Error> {
        let bytes =
            self.disk.read(&blob.file, blob.offset, blob.length).map_err(|cause| match cause.kind() {
                io::ErrorKind::NotFound => self.damaged(format!("{} is missing", blob.file)),
                _ => failed(self.disk.as_ref(), "read", cause),
            })?;
        if crc32fast::hash(&bytes) != blob.crc32 {
            return Err(self.damaged(format!("{} does not match its checksum", blob.file)));
        }
        decode(&bytes).map_err(|error| self.damaged(format!("{} cannot be read: {error}", blob.file)))
    }

    fn damaged(&self, cause: String) -> Error {
        Error::Damaged { location: self.disk.location(), cause }
    }
}

fn failed(disk: &dyn Disk, action: &'static str, cause: io::Error) -> Error {
    Error::Disk { action, location: disk.location(), cause }
}

pub(crate) fn encode(batch: &RecordBatch) -> Result<Vec<u8>, ArrowError> {
    let mut writer = StreamWriter::try_new(Vec::new(), batch.schema_ref())?;
    writer.write(batch)?;
    writer.into_inner()
}

pub(crate) fn decode(bytes: &[u8]) -> Result<RecordBatch, ArrowError> {
    StreamReader::try_new(bytes, None)?
        .next()
        .unwrap_or_else(|| Err(ArrowError::IpcError("it holds no rows".to_owned())))
}
