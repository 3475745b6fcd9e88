//! A sink that keeps its rows in memory.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Fault, Sink};

/// Clones share their rows.
#[derive(Clone)]
pub struct Collector {
    limit_bytes: usize,
    held: Arc<Mutex<(Vec<RecordBatch>, usize)>>,
}

impl Collector {
    pub fn new(limit_bytes: usize) -> Self {
        Self { limit_bytes, held: Arc::default() }
    }

    pub fn take(&self, schema: &SchemaRef) -> anyhow::Result<RecordBatch> {
        let (batches, _) = std::mem::take(&mut *self.held.lock().unwrap_or_else(PoisonError::into_inner));
        Ok(concat_batches(schema, &batches)?)
    }
}

impl Sink for Collector {
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault> {
        let (batches, bytes) = &mut *self.held.lock().unwrap_or_else(PoisonError::into_inner);
        *bytes += rows.get_array_memory_size();
        batches.push(rows.clone());
        if *bytes > self.limit_bytes {
            return Err(Fault::Permanent(
                "the rows pass --memory-limit; raise it, or group them by a window".to_owned(),
            ));
        }
        Ok(())
    }
}
