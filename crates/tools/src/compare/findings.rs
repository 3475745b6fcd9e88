//! The alerts of a pipeline, or the denials of a check, in one form.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::TimestampNanosecondType;
use datafusion::arrow::record_batch::RecordBatch;
use weir_connectors::SinkSpec;
use weir_connectors::alerts::{self, RESTRICT_UNTIL, RULE, SUBJECT, SUBJECT_TYPE, VALUE, WINDOW_END};
use weir_connectors::format::cell_text;
use weir_engine::{Changes, Fault, Sink};
use weir_plan::Table;
use weir_plan::check::REQUEST_TIME;
use weir_project::StandInSinks;

use crate::collector::Discard;

/// What tells an alert from others. A denial has its reason for a rule, and its request for a subject.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Finding {
    pub rule: String,
    pub subject_type: String,
    pub subject: String,
    pub time_ms: i64,
}

#[derive(Clone)]
pub struct Details {
    pub value: Option<String>,
    pub restricts: bool,
}

pub type Findings = BTreeMap<Finding, Details>;

/// Sinks that gather findings. An alert that goes to several is one finding.
#[derive(Clone, Default)]
pub struct Gathering {
    findings: Arc<Mutex<Findings>>,
    /// Of a check: the columns of its key.
    request_key: Option<Vec<usize>>,
}

impl Gathering {
    pub fn of_denials(request_key: Vec<usize>) -> Self {
        Self { request_key: Some(request_key), ..Self::default() }
    }

    pub fn take(&self) -> Findings {
        std::mem::take(&mut self.findings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn finding(&self, rows: &RecordBatch, row: usize) -> Option<(Finding, Details)> {
        let text = |name: &str| cell_text(rows.column_by_name(name)?, row);
        let time_ms = |name: &str| {
            let times = rows.column_by_name(name)?.as_primitive_opt::<TimestampNanosecondType>()?;
            times.is_valid(row).then(|| times.value(row).div_euclid(1_000_000))
        };
        let Some(key) = &self.request_key else {
            let (rule, subject_type, subject) = (text(RULE)?, text(SUBJECT_TYPE)?, text(SUBJECT)?);
            let details = Details { value: text(VALUE), restricts: text(RESTRICT_UNTIL).is_some() };
            return Some((Finding { rule, subject_type, subject, time_ms: time_ms(WINDOW_END)? }, details));
        };
        if text("allow")? == "true" || text("replayed")? == "true" {
            return None;
        }
        let part = |&column: &usize| {
            format!(
                "{}={}",
                rows.schema_ref().field(column).name(),
                cell_text(rows.column(column), row).unwrap_or_default()
            )
        };
        let (subject_type, subject) = ("request".to_owned(), Vec::from_iter(key.iter().map(part)).join(" "));
        let finding =
            Finding { rule: text("reason")?, subject_type, subject, time_ms: time_ms(REQUEST_TIME)? };
        Some((finding, Details { value: None, restricts: false }))
    }
}

pub fn holds_alerts(table: &Table) -> bool {
    alerts::are_among(table.columns.iter().map(|column| column.name.as_str()))
}

impl StandInSinks for Gathering {
    fn sink(&mut self, table: &Table, _spec: &SinkSpec) -> Result<Box<dyn Sink>> {
        Ok(if self.request_key.is_some() || holds_alerts(table) {
            Box::new(self.clone())
        } else {
            Box::new(Discard)
        })
    }

    fn dead_letters(&mut self) -> Result<Box<dyn Sink>> {
        Ok(Box::new(Discard))
    }
}

impl Sink for Gathering {
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault> {
        let Changes { rows, is_deleted } = Changes::of(rows);
        let mut findings = self.findings.lock().unwrap_or_else(PoisonError::into_inner);
        for row in 0..rows.num_rows() {
            match self.finding(&rows, row) {
                Some((finding, _)) if is_deleted.value(row) => _ = findings.remove(&finding),
                Some((finding, details)) => _ = findings.insert(finding, details),
                None => {}
            }
        }
        Ok(())
    }
}
