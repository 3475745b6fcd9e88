//! From undecoded records to rows with a checked event time.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use datafusion::arrow::array::{AsArray, BooleanArray};
use datafusion::arrow::datatypes::{SchemaRef, TimestampNanosecondType};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::{Result, exec_err};
use datafusion::physical_expr::PhysicalExpr;
use weir_plan::{ColumnKind, EventTime, Table, expr};

use super::deletions::{self, Dating};
use crate::rows::{Failure, Rows, isolate};
use crate::source::{Decoded, Decoder, Effect, Origin, Payload, RawBatch};
use crate::tags::{ADDED, RETRACTED, Tags};
use crate::wall::format_time;

const MAX_AHEAD_NS: i64 = 3_600_000_000_000;
/// 2200-01-01. Adding the widest window to it still fits in 64 bits.
pub(crate) const LATEST_NS: i64 = 7_258_118_400_000_000_000;

pub struct Admission {
    table: Table,
    pub decoder: Box<dyn Decoder>,
    stored: SchemaRef,
    schema: SchemaRef,
    columns: Vec<Arc<dyn PhysicalExpr>>,
    checks: Vec<Arc<dyn PhysicalExpr>>,
    /// The time of the last row of a changelog's file.
    last_in_file_ns: AtomicI64,
}

pub struct Admitted {
    pub rows: Rows,
    /// By record: that of its row, or the earlier of its two. 0 where there is none.
    pub times: Vec<i64>,
    /// A record with two rows may be here twice, or be here and have one of them among `rows`.
    pub rejected: Vec<Failure>,
    /// The records that say nothing. A tombstone that deletes a row is not among them.
    pub tombstones: Vec<usize>,
}

impl Admission {
    pub fn new(table: &Table, decoder: Box<dyn Decoder>) -> Result<Self> {
        let stored = expr::schema(table.stored_columns().map(|column| &column.data_type));
        let generated = table.columns.iter().filter(|column| matches!(column.kind, ColumnKind::Generated(_)));
        let readable = expr::schema(table.stored_columns().chain(generated).map(|column| &column.data_type));
        let columns = table
            .column_exprs()
            .iter()
            .map(|column| expr::compile(column, &readable))
            .collect::<Result<_>>()?;
        let schema = expr::schema(table.columns.iter().map(|column| &column.data_type));
        let checks = table.checks.iter().map(|check| expr::compile(&check.condition, &schema));
        let checks = checks.collect::<Result<_>>()?;
        Ok(Self {
            table: table.clone(),
            decoder,
            stored,
            schema,
            columns,
            checks,
            last_in_file_ns: AtomicI64::new(0),
        })
    }

    /// Whether the table's files must be admitted one batch after the other. A line has no timestamp,
    /// so a deletion may take its time from the row before it.
    pub fn needs_files_in_order(table: &Table) -> bool {
        table.changelog.is_some() && !table.primary_key.is_empty() && table.event_time.is_some()
    }

    /// Without `wall_ns`, no row is too far ahead.
    pub fn admit(&self, batch: &RawBatch, wall_ns: Option<i64>) -> Result<Admitted> {
        let Decoded { columns, records, effects, mut rejected } = self.decoder.decode(batch);
        let mut tombstones = Vec::new();
        for (index, record) in batch.records.iter().enumerate() {
            match &record.payload {
                Payload::Unreadable(record) => rejected.push((index, record.reason.clone())),
                Payload::Tombstone => tombstones.push(index),
                Payload::Bytes(_) => {}
            }
        }
        let sign = |effect: &Effect| if *effect == Effect::Add { ADDED } else { RETRACTED };
        let tags = Tags {
            origins: Some(records.iter().map(|&record| record as u64).collect()),
            signs: effects.as_ref().map(|effects| effects.iter().map(sign).collect()),
            ..Tags::at(vec![0; records.len()].into())
        };
        let stored = Rows::new(&self.stored, columns, tags)?;
        let rows = match &effects {
            Some(effects) if !self.table.primary_key.is_empty() => {
                self.check_keyed_changes(&stored, effects, batch, wall_ns, &mut rejected)?
            }
            _ => self.check(&stored, batch, wall_ns, &mut rejected)?,
        };
        if effects.is_some() {
            tombstones = without_outcome(batch, &rows, &rejected);
        }
        let mut times = vec![0; batch.records.len()];
        for (record, &time) in rows.tags.records().zip(&rows.tags.times) {
            times[record] = if times[record] == 0 { time } else { times[record].min(time) };
        }
        Ok(Admitted { rows, times, rejected, tombstones })
    }

    /// The rows that keep to the table's rules, with their generated columns and their times.
    fn check(
        &self,
        stored: &Rows,
        batch: &RawBatch,
        wall_ns: Option<i64>,
        rejected: &mut Vec<Failure>,
    ) -> Result<Rows> {
        let (parts, failures) = isolate(stored.len(), |part| self.generate(&stored.slice(part), true));
        rejected.extend(failures.iter().map(|failure| of_record(stored, failure)));
        let mut rows = Rows::concat(parts)?.unwrap_or_else(|| Rows::empty(&self.schema));
        if let Some(EventTime { column, .. }) = self.table.event_time {
            let times = rows.batch.column(column).as_primitive::<TimestampNanosecondType>();
            let checked = times.iter().zip(rows.tags.records()).enumerate().map(|(row, (time, record))| {
                self.check_time(column, time, stamp_ns(batch, record), wall_ns)
                    .map_err(|reason| (row, reason))
            });
            let failures = Vec::from_iter(checked.filter_map(Result::err));
            rows.tags.times = times.values().clone();
            rows = reject(rows, &failures, rejected)?;
        }
        for (condition, check) in self.checks.iter().zip(&self.table.checks) {
            let failures = breaches(&rows, condition.as_ref(), &check.text);
            rows = reject(rows, &failures, rejected)?;
        }
        Ok(rows)
    }

    /// Like [`Self::check`], but a deletion needs only its key.
    fn check_keyed_changes(
        &self,
        stored: &Rows,
        effects: &[Effect],
        batch: &RawBatch,
        wall_ns: Option<i64>,
        rejected: &mut Vec<Failure>,
    ) -> Result<Rows> {
        let added = stored.filter_by(|row| effects[row] == Effect::Add)?;
        let added = self.check(&added, batch, wall_ns, rejected)?;
        let deleted = stored.filter_by(|row| effects[row] != Effect::Add)?;
        let mut rows =
            deletions::merge(added, deletions::admit(&self.table, &self.schema, &deleted, rejected)?)?;
        let Some(EventTime { column, .. }) = self.table.event_time else { return Ok(rows) };
        let credible = |record, time| self.check_time(column, time, stamp_ns(batch, record), wall_ns).ok();
        let mut datings = vec![Dating::default(); batch.records.len()];
        for (record, effect) in stored.tags.records().zip(effects) {
            if let Effect::Delete { at_ms } = effect {
                let told_ns = credible(record, at_ms.and_then(|at_ms| at_ms.checked_mul(1_000_000)));
                datings[record].deleted_ns = told_ns.or_else(|| credible(record, stamp_ns(batch, record)));
            }
        }
        for (record, own_ns) in self.own_times(&deleted, column) {
            datings[record].own_ns = credible(record, own_ns);
        }
        deletions::date(&mut rows, &datings, self.last_in_file_ns.load(Ordering::Relaxed));
        if let (Origin::File(_), Some(&last_ns)) = (&batch.origin, rows.tags.times.last()) {
            self.last_in_file_ns.store(last_ns, Ordering::Relaxed);
        }
        Ok(rows)
    }

    /// The record and the event time of each row for which that can be computed.
    fn own_times(&self, stored: &Rows, column: usize) -> Vec<(usize, Option<i64>)> {
        let (parts, _) = isolate(stored.len(), |part| {
            let part = stored.slice(part);
            let times = match self.table.columns[column].kind {
                ColumnKind::Generated(_) => Arc::clone(self.generate(&part, false)?.batch.column(column)),
                _ => self.columns[column].evaluate(&part.batch)?.into_array(part.len())?,
            };
            Ok(Vec::from_iter(part.tags.records().zip(times.as_primitive::<TimestampNanosecondType>())))
        });
        parts.concat()
    }

    fn generate(&self, stored: &Rows, enforces_not_null: bool) -> Result<Rows> {
        let mut columns = Vec::with_capacity(self.columns.len());
        let mut readable = stored.clone();
        for (expr, column) in self.columns.iter().zip(&self.table.columns) {
            let values = expr.evaluate(&readable.batch)?.into_array(stored.len())?;
            if matches!(column.kind, ColumnKind::Generated(_)) {
                let arrays = [readable.batch.columns(), &[Arc::clone(&values)]].concat();
                let schema = expr::schema(arrays.iter().map(|array| array.data_type()));
                readable = Rows::new(&schema, arrays, readable.tags)?;
            }
            if enforces_not_null && !column.nullable && values.null_count() > 0 {
                return exec_err!("`{}` is NOT NULL but has no value", column.name);
            }
            columns.push(values);
        }
        Rows::new(&self.schema, columns, stored.tags.clone())
    }

    fn check_time(
        &self,
        column: usize,
        time: Option<i64>,
        stamp_ns: Option<i64>,
        wall_ns: Option<i64>,
    ) -> Result<i64, String> {
        let column = &self.table.columns[column];
        let name = &column.name;
        let ahead = |of: Option<i64>, time: i64| of.filter(|of| time - MAX_AHEAD_NS > *of);
        match time {
            // Arroyo demands NOT NULL, so SQL in its style writes an unreadable time as the epoch.
            None | Some(0) if matches!(column.kind, ColumnKind::Generated(_)) => {
                Err(format!("no event time `{name}` could be read from the record"))
            }
            None => Err(format!("the event time `{name}` is missing")),
            Some(time @ (..=0 | LATEST_NS..)) => {
                Err(format!("the event time `{name}` is {}, outside 1970 to 2200", format_time(time)))
            }
            Some(time) => match (ahead(wall_ns, time), ahead(stamp_ns, time)) {
                (None, None) => Ok(time),
                (Some(_), _) => Err(format!(
                    "the event time {} is over an hour ahead of this machine's clock",
                    format_time(time)
                )),
                (_, Some(stamp_ns)) => Err(format!(
                    "the event time {} is over an hour ahead of the Kafka record's timestamp, {}",
                    format_time(time),
                    format_time(stamp_ns)
                )),
            },
        }
    }
}

/// Producers that have no timestamp send 0 or -1.
fn stamp_ns(batch: &RawBatch, record: usize) -> Option<i64> {
    batch.records[record].stamped_ms.filter(|&stamp| stamp > 0).map(|stamp| stamp.saturating_mul(1_000_000))
}

/// The rows for which `condition` is false, or cannot be computed.
fn breaches(rows: &Rows, condition: &dyn PhysicalExpr, text: &str) -> Vec<Failure> {
    let (broken, mut failures) = isolate(rows.len(), |part| {
        let holds = condition.evaluate(&rows.batch.slice(part.start, part.len()))?;
        let holds = holds.into_array(part.len())?;
        let holds = as_boolean_array(&holds)?;
        if holds.false_count() == 0 {
            return Ok(Vec::new());
        }
        Ok(part.zip(holds).filter(|(_, holds)| *holds == Some(false)).map(|(row, _)| row).collect())
    });
    failures.extend(broken.into_iter().flatten().map(|row| (row, format!("the record breaks {text}"))));
    failures
}

/// Returns the rows that have not failed.
fn reject(rows: Rows, failures: &[Failure], rejected: &mut Vec<Failure>) -> Result<Rows> {
    if failures.is_empty() {
        return Ok(rows);
    }
    rejected.extend(failures.iter().map(|failure| of_record(&rows, failure)));
    let mut keep = vec![true; rows.len()];
    failures.iter().for_each(|(row, _)| keep[*row] = false);
    rows.filter(&BooleanArray::from(keep))
}

/// A row's failure as that of its record.
fn of_record(rows: &Rows, (row, reason): &Failure) -> Failure {
    let effect = if rows.tags.sign(*row) == ADDED { Effect::Add } else { Effect::Delete { at_ms: None } };
    (rows.tags.origin(*row) as usize, effect.explain(reason))
}

/// The records that have given no row, and were not rejected.
fn without_outcome(batch: &RawBatch, rows: &Rows, rejected: &[Failure]) -> Vec<usize> {
    let mut has_outcome = vec![false; batch.records.len()];
    for record in rows.tags.records().chain(rejected.iter().map(|(record, _)| *record)) {
        has_outcome[record] = true;
    }
    (0..has_outcome.len()).filter(|&record| !has_outcome[record]).collect()
}

impl Admitted {
    /// The index of each row's record.
    pub fn records(&self) -> Vec<usize> {
        self.rows.tags.records().collect()
    }

    pub fn is_retracted(&self, row: usize) -> bool {
        self.rows.tags.sign(row) == RETRACTED
    }

    /// The time of each added row, but no later than its record's stamp or `wall_ns`. A retraction says
    /// nothing of how far the rows have come, and its old time would keep a leap from being confirmed.
    pub fn trusted_times(&self, batch: &RawBatch, wall_ns: i64) -> Vec<i64> {
        let cap = |record: usize| stamp_ns(batch, record).map_or(wall_ns, |stamp| stamp.min(wall_ns));
        let tags = &self.rows.tags;
        let mut times = Vec::with_capacity(tags.len());
        let added = tags.records().enumerate().filter(|(row, _)| !self.is_retracted(*row));
        times.extend(added.map(|(row, record)| tags.times[row].min(cap(record))));
        times
    }
}
