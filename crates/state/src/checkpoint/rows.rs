//! Rows for a sink, in a data file.

use std::sync::Arc;

use arrow::record_batch::RecordBatch;
use serde::{Deserialize, Serialize};

use crate::codec::{from_ipc, to_ipc};
use crate::disk::{DataFile, Extent, Files};
use crate::error::Result;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SavedRows {
    extent: Extent,
    pub count: usize,
    /// Keeps a new file until a manifest names it.
    #[serde(skip)]
    _file: Option<Arc<DataFile>>,
}

impl SavedRows {
    /// Puts all `batches` in one new file.
    pub fn write<'a>(files: &Files, batches: impl IntoIterator<Item = &'a RecordBatch>) -> Result<Vec<Self>> {
        let batches = Vec::from_iter(batches);
        if batches.is_empty() {
            return Ok(Vec::new());
        }
        files.create("outbox", |out| {
            let write = |rows: &&RecordBatch| {
                let extent = out.write_extent(&to_ipc(rows)?)?;
                Ok(Self { extent, count: rows.num_rows(), _file: Some(Arc::clone(out.file)) })
            };
            batches.iter().map(write).collect()
        })
    }

    pub(super) fn at(extent: &Extent, files: &Files) -> Result<Self> {
        Ok(Self { extent: extent.clone(), count: read(extent, files)?.num_rows(), _file: None })
    }

    pub fn read(&self, files: &Files) -> Result<RecordBatch> {
        read(&self.extent, files)
    }

    pub fn bytes(&self) -> usize {
        self.extent.length as usize
    }

    pub(super) fn file(&self) -> &String {
        &self.extent.file
    }
}

pub(super) fn read(extent: &Extent, files: &Files) -> Result<RecordBatch> {
    let batch = from_ipc(files.read(extent)?);
    batch.map_err(|error| files.damaged(format!("{} cannot be read: {error}", extent.file)))
}
