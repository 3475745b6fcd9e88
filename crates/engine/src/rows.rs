//! Rows on their way through the dataflow, and the isolation of those that fail.

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, NullArray, UInt32Array};
use datafusion::arrow::compute::{
    CastOptions, FilterBuilder, cast_with_options, concat, concat_batches, take, take_record_batch,
};
use datafusion::arrow::datatypes::{Int64Type, SchemaRef};
use datafusion::arrow::record_batch::{RecordBatch, RecordBatchOptions};
use datafusion::common::Result;
use weir_plan::plain_message;

#[derive(Clone, Debug)]
pub struct Rows {
    pub batch: RecordBatch,
    /// Before a window: the index of each row's record. After it: the end of each row's window.
    pub tags: Int64Array,
}

impl Rows {
    /// Columns that `schema` marks as unread are dropped here.
    pub fn new(
        schema: &SchemaRef,
        columns: impl IntoIterator<Item = ArrayRef>,
        tags: Int64Array,
    ) -> Result<Self> {
        let columns =
            columns.into_iter().zip(schema.fields()).map(|(column, field)| match field.data_type() {
                wanted if wanted == column.data_type() => Ok(column),
                wanted if wanted.is_null() => Ok(Arc::new(NullArray::new(tags.len())) as ArrayRef),
                wanted => {
                    cast_with_options(&column, wanted, &CastOptions { safe: false, ..CastOptions::default() })
                }
            });
        let options = RecordBatchOptions::new().with_row_count(Some(tags.len()));
        let batch = RecordBatch::try_new_with_options(
            Arc::clone(schema),
            columns.collect::<Result<_, _>>()?,
            &options,
        )?;
        Ok(Self { batch, tags })
    }

    pub fn empty(schema: &SchemaRef) -> Self {
        Self { batch: RecordBatch::new_empty(Arc::clone(schema)), tags: Int64Array::from(Vec::<i64>::new()) }
    }

    pub fn concat(schema: &SchemaRef, parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        let mut parts: Vec<Self> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        if parts.len() <= 1 {
            return Ok(parts.pop().unwrap_or_else(|| Self::empty(schema)));
        }
        let tags = concat(&parts.iter().map(|part| &part.tags as &dyn Array).collect::<Vec<_>>())?;
        let batch = concat_batches(schema, parts.iter().map(|part| &part.batch))?;
        Ok(Self { batch, tags: tags.as_primitive::<Int64Type>().clone() })
    }

    pub fn len(&self) -> usize {
        self.tags.len()
    }

    pub fn is_empty(&self) -> bool {
        self.tags.is_empty()
    }

    pub fn conform(&self, schema: &SchemaRef) -> Result<Self> {
        Self::new(schema, self.batch.columns().iter().cloned(), self.tags.clone())
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        Self {
            batch: self.batch.slice(range.start, range.len()),
            tags: self.tags.slice(range.start, range.len()),
        }
    }

    pub fn take(&self, indices: &UInt32Array) -> Result<Self> {
        let tags = take(&self.tags, indices, None)?.as_primitive::<Int64Type>().clone();
        Ok(Self { batch: take_record_batch(&self.batch, indices)?, tags })
    }

    pub fn filter(&self, keep: &BooleanArray) -> Result<Self> {
        let keep = FilterBuilder::new(keep).optimize().build();
        let tags = keep.filter(&self.tags)?.as_primitive::<Int64Type>().clone();
        Ok(Self { batch: keep.filter_record_batch(&self.batch)?, tags })
    }
}

/// The index of an item that failed, and why.
pub(crate) type Failure = (usize, String);

/// Runs `attempt` on `count` items, halving whatever fails until each failure is a single item.
pub(crate) fn isolate<T>(
    count: usize,
    mut attempt: impl FnMut(Range<usize>) -> Result<T>,
) -> (Vec<T>, Vec<Failure>) {
    let (mut done, mut failures) = (Vec::new(), Vec::new());
    let mut pending = Vec::from_iter(Some(0..count));
    while let Some(range) = pending.pop() {
        if range.is_empty() {
            continue;
        }
        match attempt(range.clone()) {
            Ok(part) => done.push(part),
            Err(error) if range.len() == 1 => failures.push((range.start, plain_message(&error))),
            Err(_) => {
                let middle = range.start + range.len() / 2;
                pending.extend([middle..range.end, range.start..middle]);
            }
        }
    }
    (done, failures)
}

/// The bytes that the batch's own rows occupy, even where it shares buffers with others.
pub(crate) fn bytes_of(batch: &RecordBatch) -> usize {
    let size = |column: &ArrayRef| {
        column.to_data().get_slice_memory_size().unwrap_or_else(|_| column.get_buffer_memory_size())
    };
    batch.columns().iter().map(size).sum()
}
