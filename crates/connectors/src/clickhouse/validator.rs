//! Keeps the rows that do not fit a table's types out of the checkpoint.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Changes, Fault, Validator};

use super::address::Address;
use super::encode::{Encoder, Refusals};
use super::server::Database;
use super::table::{Column, Name};
use crate::alerts::NOTES;

/// Before it refuses a row, the validator reads the columns again if it last did so this long ago.
const COLUMNS_FRESH: Duration = Duration::from_millis(250);
/// The job waits meanwhile, so a server that does not answer gets little time, and is then left alone.
const VALIDATOR_TIME_LIMIT: Duration = Duration::from_secs(2);
const VALIDATOR_PAUSE_AFTER_FAULT: Duration = Duration::from_secs(30);

pub(super) struct TypeValidator {
    server: Database,
    table: Name,
    /// How many columns the sink declares.
    width: usize,
    known: RefCell<KnownColumns>,
}

struct KnownColumns {
    columns: Vec<Column>,
    trusted_until: Instant,
}

impl TypeValidator {
    pub fn connect(address: &Address, table: Name, width: usize) -> Result<Self, Fault> {
        let mut server = Database::new(address)?;
        let known = KnownColumns { columns: table.columns(&server)?, trusted_until: Instant::now() };
        server.time_limit = VALIDATOR_TIME_LIMIT;
        Ok(Self { server, table, width, known: RefCell::new(known) })
    }
}

impl KnownColumns {
    /// A table that has no place for a whole column is no row's fault, and is the committer's to report.
    fn refusals(&self, batch: &RecordBatch) -> Refusals {
        let Changes { rows, is_deleted } = Changes::of(batch);
        let mut refusals =
            Encoder::new(&rows, &self.columns).map(|encoder| encoder.refusals()).unwrap_or_default();
        // A deletion needs only its key, and an earlier version of its row may well be stored.
        refusals.retain(|&row, _| !is_deleted.value(row));
        refusals
    }
}

impl Validator for TypeValidator {
    fn refusals(&self, rows: &RecordBatch) -> Vec<(usize, String)> {
        let mut known = self.known.borrow_mut();
        let rows = &without_unplaced_notes(rows, &known.columns, self.width);
        let mut refusals = known.refusals(rows);
        // The user may have widened the column for these very values.
        if !refusals.is_empty() && Instant::now() >= known.trusted_until {
            match self.table.columns(&self.server) {
                Ok(columns) => {
                    *known = KnownColumns { columns, trusted_until: Instant::now() + COLUMNS_FRESH };
                    refusals = known.refusals(rows);
                }
                Err(_) => known.trusted_until = Instant::now() + VALIDATOR_PAUSE_AFTER_FAULT,
            }
        }
        refusals.into_iter().collect()
    }
}

/// The notes on spared alerts follow the sink's own `width` columns. A table need not have them.
pub(super) fn without_unplaced_notes(rows: &RecordBatch, stored: &[Column], width: usize) -> RecordBatch {
    let mut rows = rows.clone();
    for note in NOTES.iter().filter(|note| stored.iter().all(|column| column.name != **note)) {
        if let Some(column) = rows.schema_ref().index_of(note).ok().filter(|&column| column >= width) {
            rows.remove_column(column);
        }
    }
    rows
}
