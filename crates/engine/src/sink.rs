//! What the engine needs from the systems that it writes to.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::array::{AsArray, BooleanArray, make_comparator};
use datafusion::arrow::buffer::BooleanBuffer;
use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::record_batch::RecordBatch;
use weir_state::{Lease, Stamp};

use crate::error::Fault;

/// The name of the last column of the rows for a table that can lose rows, where they have it.
const DELETED: &str = "weir.deleted";

/// Rows as a sink gets them, apart from the marks of those that it is to lose.
///
/// Only a table with a primary key or with Debezium's format has deletions, and a deletion repeats the
/// whole row as it was written. A key may occur several times, and then its last row counts.
pub struct Changes {
    /// With exactly the table's columns.
    pub rows: RecordBatch,
    pub is_deleted: BooleanArray,
}

impl Changes {
    pub fn of(batch: &RecordBatch) -> Self {
        let mut rows = batch.clone();
        let is_deleted = match rows.schema_ref().index_of(DELETED) {
            Ok(column) => rows.remove_column(column).as_boolean().clone(),
            Err(_) => BooleanArray::new(BooleanBuffer::new_unset(rows.num_rows()), None),
        };
        Self { rows, is_deleted }
    }

    /// By row: whether it is deleted only to make way for the next, which has the same `key`. In
    /// Debezium's format the two are one update.
    pub fn replaced(&self, key: &[usize]) -> Result<Vec<bool>, ArrowError> {
        let columns = key.iter().map(|&column| self.rows.column(column));
        let orders = columns.map(|values| make_comparator(values, values, SortOptions::default()));
        let orders = orders.collect::<Result<Vec<_>, _>>()?;
        let count = self.rows.num_rows();
        let precedes_addition = |row: usize| row + 1 < count && !self.is_deleted.value(row + 1);
        let shares_key =
            |row: usize| !key.is_empty() && orders.iter().all(|order| order(row, row + 1).is_eq());
        Ok((0..count)
            .map(|row| self.is_deleted.value(row) && precedes_addition(row) && shares_key(row))
            .collect())
    }

    /// Drops the old row of each update whose new row is not to be kept, so that it does not become a deletion.
    pub fn keep_updates_whole(&self, key: &[usize], keep: &mut [bool]) -> Result<(), ArrowError> {
        for (row, is_replaced) in self.replaced(key)?.into_iter().enumerate() {
            keep[row] &= !is_replaced || keep[row + 1];
        }
        Ok(())
    }

    /// The inverse of [`Self::of`].
    pub fn into_batch(self) -> Result<RecordBatch, ArrowError> {
        let mut fields = self.rows.schema_ref().fields().to_vec();
        fields.push(Arc::new(Field::new(DELETED, DataType::Boolean, false)));
        let mut columns = self.rows.columns().to_vec();
        columns.push(Arc::new(self.is_deleted));
        RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)
    }
}

/// Finds the rows that a sink could never take, so that they are set aside instead of blocking it.
pub trait Validator: Send {
    fn refusals(&self, rows: &RecordBatch) -> Vec<(usize, String)>;
}

/// Has the last word on a sink's rows, by what is known outside the pipeline as they leave it.
pub trait Amender: Send {
    /// `rows` have exactly the table's columns.
    fn amend(&self, rows: RecordBatch) -> Result<Amended, ArrowError>;
}

pub struct Amended {
    /// As many as were given. Further columns may follow the table's, the same ones each time.
    pub rows: RecordBatch,
    /// Those that are not to be added to the sink.
    pub is_withheld: BooleanArray,
}

/// Is written to as soon as rows exist. After a fault or a crash it sees rows again, so its
/// writes must be idempotent.
pub trait Sink: Send {
    /// `rows` hold whole windows, oldest first, but a later write may bring older ones. See [`Changes`] for a table with a primary key.
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault>;

    /// The rows of the last write that the service turned down, for reasons that no validator can see.
    fn take_refusals(&mut self) -> Vec<(usize, String)> {
        Vec::new()
    }
}

/// Takes one table's rows from the outbox to its service.
pub trait Committer: Send {
    /// Rows under a stamp that was delivered before, wholly or in part, must not be doubled. Only the
    /// last stamp can come again. Returns the rows that it left out, and why.
    fn deliver(&mut self, delivery: &Delivery) -> Result<Vec<(usize, String)>, Fault>;
}

pub struct Delivery<'a> {
    pub stamp: &'a Stamp,
    /// The same results for the same stamp. See [`Changes`] for a table with a primary key.
    pub rows: &'a RecordBatch,
    /// Whether a Weir that wrote checkpoints up to format 3 may have delivered them.
    pub is_former: bool,
    /// Nothing may be written once it has lapsed.
    pub lease: &'a Lease,
}

/// For how much longer a leader may write.
pub fn lease_left(lease: &Lease) -> Result<Duration, Fault> {
    lease.left().ok_or_else(|| Fault::Transient("this process is not sure of its lease any more".to_owned()))
}
