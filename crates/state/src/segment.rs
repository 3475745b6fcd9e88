//! A piece of state that never changes. It is in memory, in a data file, or in both.
//!
//! In a file it is a series of blocks and then their index, which always stays in memory.

use std::sync::{Arc, OnceLock};

use arrow::datatypes::{DataType, Field, Schema};
use arrow::record_batch::RecordBatch;
use bytemuck::Pod;
use serde::{Deserialize, Serialize};

use crate::codec::{from_ipc, to_ipc};
use crate::disk::{DataFile, Extent, Files, Writer};
use crate::error::Result;
use crate::key::KeyGroups;

/// The entries of a segment, in memory.
pub(crate) trait Content: Send + Sync + Sized {
    /// What the index says of a block. It is stored as it lies in memory.
    type Block: Pod + Send + Sync;

    fn bytes(&self) -> usize;

    /// Writes the blocks. Their offsets count from the first.
    fn write(&self, out: &mut Writer) -> Result<Arc<[Self::Block]>>;

    fn load(stored: &Stored<Self::Block>) -> Result<Self>;
}

pub(crate) struct Segment<C: Content> {
    pub resident: Option<Arc<C>>,
    /// Shared with the snapshot that may be writing it.
    stored: Arc<OnceLock<Stored<C::Block>>>,
    pub types: Arc<[DataType]>,
    /// Entries of other groups, or of earlier times, are no longer part of it.
    pub groups: KeyGroups,
    pub from: i64,
}

pub(crate) struct Stored<B> {
    pub file: Arc<DataFile>,
    /// Where the first block starts.
    pub start: u64,
    pub blocks: Arc<[B]>,
    index: Extent,
}

/// How a manifest names a segment.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SavedSegment {
    start: u64,
    pub index: Extent,
    blocks: usize,
    pub groups: KeyGroups,
    from: i64,
}

impl<B: Pod> Stored<B> {
    /// Ends a segment whose blocks were written from `start` on.
    pub fn finish(out: &mut Writer, start: u64, blocks: Arc<[B]>, types: &[DataType]) -> Result<Self> {
        let fields = types.iter().map(|data_type| Field::new("", data_type.clone(), true));
        let header = RecordBatch::new_empty(Arc::new(Schema::new(Vec::from_iter(fields))));
        let index = out.write_extent(&[bytemuck::cast_slice(&blocks), &to_ipc(&header)?[..]].concat())?;
        Ok(Self { file: Arc::clone(out.file), start, blocks, index })
    }

    /// Of its blocks.
    pub fn length(&self) -> usize {
        (self.index.offset - self.start) as usize
    }
}

impl<C: Content> Segment<C> {
    pub fn new(content: C, types: Arc<[DataType]>, groups: KeyGroups) -> Self {
        Self { resident: Some(Arc::new(content)), stored: Arc::default(), types, groups, from: i64::MIN }
    }

    pub fn on_disk(stored: Stored<C::Block>, types: Arc<[DataType]>, groups: KeyGroups) -> Self {
        Self { resident: None, stored: Arc::new(stored.into()), types, groups, from: i64::MIN }
    }

    /// Reads only the index.
    pub fn open(saved: &SavedSegment, files: &Files) -> Result<Self> {
        let file = files.file(&saved.index.file);
        let mut index = files.read(&saved.index)?;
        let header = index.split_off((saved.blocks * size_of::<C::Block>()).min(index.len()));
        let header = from_ipc(header).map_err(|error| file.damaged(&format!("cannot be read: {error}")))?;
        let types = header.schema_ref().fields().iter().map(|field| field.data_type().clone()).collect();
        let blocks = bytemuck::pod_collect_to_vec(&index).into();
        let stored = Stored { file, start: saved.start, blocks, index: saved.index.clone() };
        Ok(Self { from: saved.from, ..Self::on_disk(stored, types, saved.groups) })
    }

    pub fn stored(&self) -> Option<&Stored<C::Block>> {
        self.stored.get()
    }

    pub fn place(&self) -> Place<'_, C> {
        match (&self.resident, self.stored()) {
            (Some(content), _) => Place::Memory(content),
            (None, Some(stored)) => Place::Disk(stored),
            (None, None) => unreachable!("a segment leaves memory only once it is stored"),
        }
    }
}

pub(crate) enum Place<'a, C: Content> {
    Memory(&'a C),
    Disk(&'a Stored<C::Block>),
}

impl<C: Content> Clone for Segment<C> {
    fn clone(&self) -> Self {
        Self {
            resident: self.resident.clone(),
            stored: Arc::clone(&self.stored),
            types: Arc::clone(&self.types),
            ..*self
        }
    }
}

/// Marks a segment as stored. Call it once the file is complete.
pub(crate) type Receipt = Box<dyn FnOnce()>;

/// What memory and checkpoints need of a segment, whatever it holds.
pub(crate) trait AnySegment: Send {
    /// What it would free by leaving memory.
    fn resident_bytes(&self) -> usize;
    fn index_bytes(&self) -> usize;
    fn disk_bytes(&self) -> usize;
    /// None until it is stored.
    fn saved(&self) -> Option<SavedSegment>;
    fn write(&self, out: &mut Writer) -> Result<Receipt>;
    /// Does nothing unless it is stored.
    fn evict(&mut self);
    fn load(&mut self) -> Result<()>;
    fn shared(&self) -> Box<dyn AnySegment>;
}

impl<C: Content + 'static> AnySegment for Segment<C> {
    fn resident_bytes(&self) -> usize {
        self.resident.as_ref().map_or(0, |content| content.bytes())
    }

    fn index_bytes(&self) -> usize {
        self.stored().map_or(0, |stored| size_of_val(&stored.blocks[..]))
    }

    fn disk_bytes(&self) -> usize {
        self.stored().map_or(0, Stored::length)
    }

    fn saved(&self) -> Option<SavedSegment> {
        let Stored { start, blocks, index, .. } = self.stored()?;
        let (groups, from) = (self.groups, self.from);
        Some(SavedSegment { start: *start, index: index.clone(), blocks: blocks.len(), groups, from })
    }

    fn write(&self, out: &mut Writer) -> Result<Receipt> {
        let Some(content) = &self.resident else { return Ok(Box::new(|| ())) };
        let start = out.offset;
        let blocks = content.write(out)?;
        let stored = Stored::finish(out, start, blocks, &self.types)?;
        let slot = Arc::clone(&self.stored);
        // If a checkpoint and an eviction have both written it, either copy will do.
        Ok(Box::new(move || drop(slot.set(stored))))
    }

    fn evict(&mut self) {
        if self.stored().is_some() {
            self.resident = None;
        }
    }

    fn load(&mut self) -> Result<()> {
        if let Place::Disk(stored) = self.place() {
            self.resident = Some(Arc::new(C::load(stored)?));
        }
        Ok(())
    }

    fn shared(&self) -> Box<dyn AnySegment> {
        Box::new(self.clone())
    }
}

/// Writes those of `segments` that no file holds yet into one new file.
pub(crate) fn store<'a>(files: &Files, segments: impl Iterator<Item = &'a dyn AnySegment>) -> Result<()> {
    let unsaved: Vec<_> = segments.filter(|segment| segment.saved().is_none()).collect();
    if unsaved.is_empty() {
        return Ok(());
    }
    let receipts: Vec<Receipt> =
        files.create("state", |out| unsaved.iter().map(|segment| segment.write(out)).collect())?;
    receipts.into_iter().for_each(|receipt| receipt());
    Ok(())
}

/// The length of the longest tail that at least doubles its largest size, so that an entry is
/// merged O(log n) times. `sizes` go from the newest segment to the oldest that may be merged.
pub(crate) fn tail_to_merge(sizes: impl Iterator<Item = usize>) -> Option<usize> {
    const FEWEST_PER_MERGE: usize = 4;
    let mut total = 0;
    let mut largest = 0;
    let mut length = None;
    for (count, size) in (1..).zip(sizes) {
        total += size;
        largest = largest.max(size);
        if count >= FEWEST_PER_MERGE && 2 * largest <= total {
            length = Some(count);
        }
    }
    length
}
