//! A checkpoint, to read from.

use arrow::record_batch::RecordBatch;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::manifest::Manifest;
use super::rows::{self, SavedRows};
use super::stamp::Stamp;
use crate::disk::Files;
use crate::error::Result;
use crate::state::SavedState;

/// Its files last only as long as the leader's manifests name them.
#[derive(Clone)]
pub struct Checkpoint {
    pub(super) manifest: Manifest,
    pub(super) files: Files,
}

impl Checkpoint {
    /// Where state goes that does not fit in memory, so that a checkpoint need not write it again.
    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn stamp(&self) -> &Stamp {
        &self.manifest.stamp
    }

    /// Of the progress and the states.
    pub fn format(&self) -> u32 {
        self.manifest.state_format
    }

    pub fn has_progress(&self) -> bool {
        !self.manifest.progress.is_null()
    }

    /// None before the first checkpoint, like the next.
    pub fn progress<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.parsed(&self.manifest.progress)
    }

    pub fn deliveries<T: DeserializeOwned>(&self) -> Result<Option<T>> {
        self.parsed(&self.manifest.deliveries)
    }

    pub fn states(&self) -> &[SavedState] {
        &self.manifest.states
    }

    /// Up to format 2: the state of one window, a part at a time.
    pub fn chunks(&self, window: usize) -> impl Iterator<Item = Result<RecordBatch>> {
        let extents = self.manifest.chunks.as_ref().and_then(|chunks| chunks.get(window));
        extents.into_iter().flatten().map(|extent| rows::read(extent, &self.files))
    }

    /// Up to format 3: the rows under its stamp, by sink table, unless they are known to have arrived.
    pub fn undelivered(&self) -> Result<Vec<(String, SavedRows)>> {
        let outbox = self.manifest.outbox.iter();
        outbox.map(|(table, extent)| Ok((table.clone(), SavedRows::at(extent, &self.files)?))).collect()
    }

    /// Fails unless all its files are among `names`.
    pub fn require_files(&self, names: &[String]) -> Result<()> {
        let mut missing = self.manifest.files();
        names.iter().for_each(|name| _ = missing.remove(name));
        missing.first().map_or(Ok(()), |name| Err(self.files.damaged(format!("{name} is missing"))))
    }

    fn parsed<T: DeserializeOwned>(&self, value: &Value) -> Result<Option<T>> {
        Option::deserialize(value)
            .map_err(|error| self.files.damaged(format!("its manifest cannot be read: {error}")))
    }
}
