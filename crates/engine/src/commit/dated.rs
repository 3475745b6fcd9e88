//! Rows for a mirror, which are saved with two times each.

use std::sync::Arc;

use datafusion::arrow::array::{AsArray, Int64Array, UInt64Array, new_null_array};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::compute::{cast, take_record_batch};
use datafusion::arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::record_batch::RecordBatch;

use crate::mirror::Given;
use crate::sink::Changes;

const GIVEN: &str = "weir.given_ms";
const DUE: &str = "weir.due_ns";

#[derive(Clone)]
pub(crate) struct Dated {
    pub rows: RecordBatch,
    /// The wall time at which the job gave each.
    pub given_ms: ScalarBuffer<i64>,
    /// The event time at which each was due, which tells a rebuild how far to read back.
    pub due_ns: ScalarBuffer<i64>,
}

impl Dated {
    /// The inverse of [`Self::into_batch`]. Rows that were saved without times count as given at `now_ms`.
    pub fn of(batch: &RecordBatch, now_ms: i64) -> Self {
        let mut rows = batch.clone();
        let mut times = |name, absent| match rows.schema_ref().index_of(name) {
            Ok(column) => rows.remove_column(column).as_primitive::<Int64Type>().values().clone(),
            Err(_) => vec![absent; batch.num_rows()].into(),
        };
        let (given_ms, due_ns) = (times(GIVEN, now_ms), times(DUE, now_ms * 1_000_000));
        Self { rows, given_ms, due_ns }
    }

    pub fn into_batch(self) -> Result<RecordBatch, ArrowError> {
        let mut fields = self.rows.schema_ref().fields().to_vec();
        let mut columns = self.rows.columns().to_vec();
        for (name, times) in [(GIVEN, self.given_ms), (DUE, self.due_ns)] {
            fields.push(Arc::new(Field::new(name, DataType::Int64, false)));
            columns.push(Arc::new(Int64Array::new(times, None)));
        }
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
    }

    pub fn given(&self) -> Given<'_> {
        Given { rows: &self.rows, at_ms: &self.given_ms }
    }

    pub fn take(&self, rows: &[usize]) -> Result<Self, ArrowError> {
        let taken = |times: &[i64]| rows.iter().map(|&row| times[row]).collect();
        let indices = UInt64Array::from_iter_values(rows.iter().map(|&row| row as u64));
        let batch = take_record_batch(&self.rows, &indices)?;
        Ok(Self { rows: batch, given_ms: taken(&self.given_ms), due_ns: taken(&self.due_ns) })
    }

    pub fn slice(&self, start: usize, length: usize) -> Self {
        let (given_ms, due_ns) = (self.given_ms.slice(start, length), self.due_ns.slice(start, length));
        Self { rows: self.rows.slice(start, length), given_ms, due_ns }
    }
}

/// Gives rows that were saved before an edit the columns that their table has now. A new one is null.
pub(crate) fn with_columns(batch: &RecordBatch, table: &SchemaRef) -> Result<RecordBatch, ArrowError> {
    let Changes { rows, is_deleted } = Changes::of(batch);
    let column = |field: &Arc<Field>| {
        let saved = rows.column_by_name(field.name()).and_then(|values| cast(values, field.data_type()).ok());
        saved.unwrap_or_else(|| new_null_array(field.data_type(), rows.num_rows()))
    };
    let columns = table.fields().iter().map(column).collect();
    let fields = table.fields().iter().map(|field| field.as_ref().clone().with_nullable(true));
    let rows = RecordBatch::try_new(Arc::new(Schema::new(Vec::from_iter(fields))), columns)?;
    Changes { rows, is_deleted }.into_batch()
}
