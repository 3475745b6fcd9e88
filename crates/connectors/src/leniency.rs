//! Takes the restriction off alerts whose rule is in shadow, or whose subject is on an allow list.
//!
//! It happens as rows leave for a sink. So no rule can forget it, and no state depends on it.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::Utc;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, StringArray};
use datafusion::arrow::compute::{cast, is_not_null, is_null, nullif};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::record_batch::RecordBatch;
use weir_engine::{Amended, Amender};
use weir_plan::Table;

use crate::alerts::{NOTES, RESTRICT_UNTIL, RULE, SHADOW, SUBJECT, SUBJECT_TYPE};
use crate::lists::Lists;

#[derive(Clone, Default)]
pub struct Leniency {
    pub shadow_rules: BTreeSet<String>,
    pub lists: Arc<Lists>,
}

/// What becomes of a spared alert in one sink.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sparing {
    /// Its `restrict_until` is null.
    Cleared,
    /// The same, and further columns say why and what it was.
    Noted,
    /// The sink holds restrictions, and does not get it.
    Withheld,
}

#[derive(Clone)]
pub struct Sparer {
    leniency: Leniency,
    sparing: Sparing,
    rule: usize,
    subject_type: usize,
    subject: usize,
    restrict_until: usize,
}

impl Leniency {
    /// None unless the table's rows say which rule restricts whom.
    pub(crate) fn sparer(&self, table: &Table, sparing: Sparing) -> Option<Sparer> {
        let position = |name: &str| table.columns.iter().position(|column| column.name == name);
        let restrict_until = position(RESTRICT_UNTIL)?;
        let sparing = match sparing {
            _ if !table.columns[restrict_until].nullable => Sparing::Withheld,
            Sparing::Noted if NOTES.iter().any(|name| position(name).is_some()) => Sparing::Cleared,
            sparing => sparing,
        };
        Some(Sparer {
            leniency: self.clone(),
            sparing,
            rule: position(RULE)?,
            subject_type: position(SUBJECT_TYPE)?,
            subject: position(SUBJECT)?,
            restrict_until,
        })
    }
}

impl Sparer {
    /// Null for a row that is not spared.
    fn reasons(&self, rows: &RecordBatch) -> Result<StringArray, ArrowError> {
        let text = |column: usize| cast(rows.column(column), &DataType::Utf8);
        let texts = [text(self.rule)?, text(self.subject_type)?, text(self.subject)?];
        let [rules, subject_types, subjects] = texts.each_ref().map(|column| column.as_string::<i32>());
        let (Leniency { shadow_rules, lists }, now_ms) = (&self.leniency, Utc::now().timestamp_millis());
        let reason = |row: usize| {
            if rules.is_valid(row) && shadow_rules.contains(rules.value(row)) {
                return Some(SHADOW);
            }
            let restricts = rows.column(self.restrict_until).is_valid(row) && subjects.is_valid(row);
            restricts.then(|| lists.allowing(subject_types.value(row), subjects.value(row), now_ms))?
        };
        Ok((0..rows.num_rows()).map(reason).collect())
    }
}

impl Amender for Sparer {
    fn amend(&self, rows: RecordBatch) -> Result<Amended, ArrowError> {
        let reasons = self.reasons(&rows)?;
        let is_spared = is_not_null(&reasons)?;
        if self.sparing == Sparing::Withheld {
            return Ok(Amended { rows, is_withheld: is_spared });
        }
        let (mut fields, mut columns) = (rows.schema_ref().fields().to_vec(), rows.columns().to_vec());
        let until = rows.column(self.restrict_until);
        columns[self.restrict_until] = nullif(until, &is_spared)?;
        if self.sparing == Sparing::Noted {
            let would_restrict_until = nullif(until, &is_null(&reasons)?)?;
            for (name, values) in NOTES.into_iter().zip([Arc::new(reasons) as ArrayRef, would_restrict_until])
            {
                fields.push(Arc::new(Field::new(name, values.data_type().clone(), true)));
                columns.push(values);
            }
        }
        let is_withheld = BooleanArray::from(vec![false; rows.num_rows()]);
        Ok(Amended { rows: RecordBatch::try_new(Arc::new(Schema::new(fields)), columns)?, is_withheld })
    }
}
