//! Where rows leave the job: straight into a sink, or into the outbox for the next checkpoint.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, BooleanArray, UInt32Array};
use datafusion::arrow::compute::{SortColumn, concat_batches, filter_record_batch, lexsort_to_indices};
use datafusion::arrow::record_batch::RecordBatch;
use weir_plan::{Pipeline, Table};

use super::retry::RetryPolicy;
use super::wiring::Output;
use crate::dead_letter::{self, DEAD_LETTERS, DeadLetter, LostResult};
use crate::error::Error;
use crate::executor::Outputs;
use crate::reasons::Reasons;
use crate::rows::{Failure, Rows, bytes_of};
use crate::sink::SinkBatch;

pub(super) struct Outlets {
    /// The pipeline's sinks in order, then the dead letters.
    outlets: Vec<Outlet>,
    retries: RetryPolicy,
    pub outbox_bytes: usize,
}

struct Outlet {
    table: String,
    output: Output,
    outbox: Vec<RecordBatch>,
}

impl Outlets {
    pub fn new(
        pipeline: &Pipeline,
        outputs: Vec<Output>,
        dead_letters: Output,
        retries: RetryPolicy,
    ) -> Self {
        let tables = pipeline.sinks.iter().map(|sink| sink.table.name.clone());
        retries.monitor.stats().results.extend(tables.clone().map(|table| (table, 0)));
        let outputs = tables.zip(outputs).chain([(DEAD_LETTERS.to_owned(), dead_letters)]);
        let outlets = outputs.map(|(table, output)| Outlet { table, output, outbox: Vec::new() }).collect();
        Self { outlets, retries, outbox_bytes: 0 }
    }

    pub fn is_delivered_by_committer(&self, table: &str) -> bool {
        self.outlets.iter().any(|outlet| outlet.table == table && outlet.output.sink.is_none())
    }

    /// Writes each sink's rows. Those of closed windows are sorted, so every run gives one order.
    pub fn write(
        &mut self,
        pipeline: &Pipeline,
        outputs: &Outputs,
        windowed: bool,
        mut lost: Vec<LostResult>,
    ) -> Result<(), Error> {
        // Sinks that share their inputs share the sorting.
        let mut prepared: Vec<(&[usize], Rows)> = Vec::new();
        for (index, sink) in pipeline.sinks.iter().enumerate() {
            let rows = match prepared.iter().find(|(inputs, _)| **inputs == sink.inputs) {
                Some((_, rows)) => rows.clone(),
                None => {
                    let parts = sink.inputs.iter().filter_map(|&input| outputs[input].clone());
                    let rows = Rows::concat(&pipeline.nodes[sink.inputs[0]].schema, parts)?;
                    prepared.push((&sink.inputs, if windowed { sorted(&rows)? } else { rows }));
                    prepared[prepared.len() - 1].1.clone()
                }
            };
            if !rows.is_empty() {
                let rows = RecordBatch::try_new(sink.table.schema(), rows.batch.columns().to_vec())?;
                let rows = self.validator(index, &sink.table, rows, &mut lost)?;
                self.send(index, rows.clone())?;
                let refusals =
                    self.outlets[index].output.sink.iter_mut().flat_map(|sink| sink.take_refusals());
                let stored = set_aside(&sink.table, rows, refusals.collect(), &mut lost)?;
                *self.retries.monitor.stats().results.entry(sink.table.name.clone()).or_default() +=
                    stored.num_rows() as u64;
            }
        }
        let mut reasons = Reasons::default();
        lost.iter().for_each(|result| reasons.add(&result.reason, 1));
        {
            let mut stats = self.retries.monitor.stats();
            stats.lost_results += lost.len() as u64;
            stats.lost_reasons.merge(reasons);
        }
        self.report(&lost.iter().map(DeadLetter::for_result).collect::<Vec<_>>())
    }

    pub fn report(&mut self, letters: &[DeadLetter]) -> Result<(), Error> {
        if letters.is_empty() {
            return Ok(());
        }
        self.send(self.outlets.len() - 1, dead_letter::to_batch(&self.retries.pipeline, letters)?)
    }

    pub fn has_batches(&self) -> bool {
        self.outlets.iter().any(|outlet| !outlet.outbox.is_empty())
    }

    pub fn take_batches(&mut self) -> Result<Vec<SinkBatch>, Error> {
        self.outbox_bytes = 0;
        let filled = self.outlets.iter_mut().filter(|outlet| !outlet.outbox.is_empty());
        filled
            .map(|outlet| {
                let batches = std::mem::take(&mut outlet.outbox);
                Ok(SinkBatch {
                    table: outlet.table.clone(),
                    rows: concat_batches(batches[0].schema_ref(), &batches)?,
                })
            })
            .collect()
    }

    fn validator(
        &self,
        index: usize,
        table: &Table,
        rows: RecordBatch,
        lost: &mut Vec<LostResult>,
    ) -> Result<RecordBatch, Error> {
        let mut refusals: Vec<Failure> = Vec::new();
        for (column, values) in table
            .columns
            .iter()
            .zip(rows.columns())
            .filter(|(column, values)| !column.nullable && values.null_count() > 0)
        {
            let nulls = (0..values.len()).filter(|&row| values.is_null(row));
            refusals
                .extend(nulls.map(|row| (row, format!("`{}` is NOT NULL but has no value", column.name))));
        }
        refusals.extend(
            self.outlets[index].output.validator.iter().flat_map(|validator| validator.refusals(&rows)),
        );
        set_aside(table, rows, refusals, lost)
    }

    fn send(&mut self, index: usize, rows: RecordBatch) -> Result<(), Error> {
        let Outlet { table, output, outbox } = &mut self.outlets[index];
        match &mut output.sink {
            _ if rows.num_rows() == 0 => {}
            Some(sink) => self.retries.retry(table, || sink.write(&rows))?,
            None => {
                self.outbox_bytes += bytes_of(&rows);
                outbox.push(rows);
            }
        }
        Ok(())
    }
}

/// Returns the rows that were not refused.
fn set_aside(
    table: &Table,
    rows: RecordBatch,
    refusals: Vec<Failure>,
    lost: &mut Vec<LostResult>,
) -> Result<RecordBatch, Error> {
    if refusals.is_empty() {
        return Ok(rows);
    }
    let names: Vec<String> = table.columns.iter().map(|column| column.name.clone()).collect();
    let mut keep = vec![true; rows.num_rows()];
    for (row, reason) in refusals {
        if std::mem::take(&mut keep[row]) {
            lost.push(LostResult::new(&table.name, reason, &names, rows.columns(), row));
        }
    }
    Ok(filter_record_batch(&rows, &BooleanArray::from(keep))?)
}

/// By the end of the window, then by every column.
fn sorted(rows: &Rows) -> Result<Rows, Error> {
    let columns =
        [Arc::new(rows.tags.clone()) as ArrayRef].into_iter().chain(rows.batch.columns().iter().cloned());
    let columns: Vec<SortColumn> = columns.map(|values| SortColumn { values, options: None }).collect();
    let order: UInt32Array = lexsort_to_indices(&columns, None)?;
    Ok(rows.take(&order)?)
}
