//! The errand that takes one sink's parcels to its service.

use std::sync::Arc;
use std::time::Duration;

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::arrow::record_batch::RecordBatch;
use weir_state::SavedRows;

use super::crew::{Errand, Turn};
use super::dated::with_columns;
use super::desk::Desk;
use super::kept::Kept;
use super::outbox::Parcel;
use crate::dead_letter::{self, DEAD_LETTERS, DeadLetter, LostResult};
use crate::error::Error;
use crate::sink::{Changes, Committer, Delivery};

/// One sink's queue.
pub(super) struct Round {
    pub desk: Arc<Desk>,
    pub table: String,
    pub outlasts_refusals: bool,
}

impl Round {
    pub fn next_parcel(&self) -> Option<Parcel> {
        let mut papers = self.desk.papers();
        papers.outbox.queue(&self.table).announced().cloned()
    }

    /// Takes the next parcel off the queue, in one step with what comes of it.
    pub fn acknowledge(&self, letters: Vec<SavedRows>, kept: Option<Kept>) {
        self.desk.amend(|outbox| {
            let queue = outbox.queue(&self.table);
            if let Some(parcel) = queue.parcels.pop_front() {
                queue.delivered = parcel.end;
            }
            queue.kept = kept.unwrap_or_default();
            letters.into_iter().for_each(|rows| _ = outbox.queue(DEAD_LETTERS).add(rows, self.desk.now_ns()));
        });
    }

    /// Counts the refused rows as lost rather than written, and saves their letters.
    pub fn set_aside(
        &self,
        rows: &RecordBatch,
        refusals: Vec<(usize, String)>,
    ) -> Result<Vec<SavedRows>, Error> {
        let (table, retries, count) = (&self.table, &self.desk.retries, refusals.len() as u64);
        let Some((_, cause)) = refusals.first() else { return Ok(Vec::new()) };
        tracing::warn!(pipeline = retries.pipeline, sink = table, rows = count, cause, "set rows aside");
        // A letter about a letter would be refused too.
        if table == DEAD_LETTERS {
            return Ok(Vec::new());
        }
        {
            let mut stats = retries.monitor.stats();
            stats.lost_results += count;
            refusals.iter().for_each(|(_, reason)| stats.lost_reasons.add(reason, 1));
            stats.results.entry(table.clone()).and_modify(|written| *written = written.saturating_sub(count));
        }
        let rows = Changes::of(rows).rows;
        let names = Vec::from_iter(rows.schema_ref().fields().iter().map(|field| field.name().clone()));
        let lost = refusals
            .into_iter()
            .map(|(row, reason)| LostResult::new(table, reason, &names, rows.columns(), row));
        let letters = Vec::from_iter(lost.map(|lost| DeadLetter::for_result(&lost)));
        Ok(SavedRows::write(&self.desk.files, [&dead_letter::to_batch(&retries.pipeline, &letters)?])?)
    }
}

pub(super) struct Courier {
    pub round: Round,
    pub committer: Box<dyn Committer>,
    /// Of a table with a primary key, whose columns are found by their places.
    pub keyed_schema: Option<SchemaRef>,
}

impl Errand for Courier {
    fn service(&self) -> &str {
        &self.round.table
    }

    fn outlasts_refusals(&self) -> bool {
        self.round.outlasts_refusals
    }

    fn turn(&mut self) -> Result<Turn, Error> {
        let Round { desk, table, .. } = &self.round;
        let Some(parcel) = self.round.next_parcel().filter(|_| desk.lease.left().is_some()) else {
            return Ok(Turn::Rests(Duration::MAX));
        };
        let mut letters = Vec::new();
        if let Some(mut rows) = parcel.load.read(&desk.files)? {
            if let Some(schema) = &self.keyed_schema {
                rows = with_columns(&rows, schema)?;
            }
            let delivery = Delivery {
                stamp: &parcel.end.stamp,
                rows: &rows,
                is_former: parcel.is_former,
                lease: &desk.lease,
            };
            let refusals = desk.retries.timed(table, || self.committer.deliver(&delivery))?;
            letters = self.round.set_aside(&rows, refusals)?;
        }
        self.round.acknowledge(letters, None);
        Ok(Turn::Worked)
    }
}
