//! From requests to the questions about them.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use datafusion::arrow::array::{ArrayRef, AsArray, Decimal128Array, Int64Array, new_null_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, TimestampNanosecondType};
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::Result;
use sha2::{Digest, Sha256};
use weir_connectors::alerts::restriction_key;
use weir_engine::Fault;
use weir_plan::check::{FactKind, TallyKind};

use crate::check::{Check, TallyFormulas};
use crate::clauses::{Branches, Context};
use crate::lookups::{Lookups, internal};
use crate::question::{Amount, Contribution, MAX_AMOUNT, Question, Readings};
use crate::values::{Values, no_parts, push_part, text_at};

const FINGERPRINT_BYTES: usize = 12;

/// A check's expressions for some requests.
struct Evaluated<'a> {
    check: &'a Check,
    rows: &'a RecordBatch,
    tallies: Vec<TallyFormulas<Values>>,
    subjects: Vec<Option<Values>>,
    branches: Branches<Values>,
}

impl Check {
    /// `requests` are the columns of the request table, and then the times. `assumed` is by request, and
    /// has None until a store has said what to assume. A request for which the SQL fails gets the cause.
    pub fn ask(
        &self,
        requests: &[ArrayRef],
        assumed: &[Option<Readings>],
        lookups: &Lookups,
    ) -> Result<Vec<Result<Question, String>>, Fault> {
        let assumed =
            Vec::from_iter(assumed.iter().map(|known| known.clone().unwrap_or_else(|| self.first_guess())));
        let mut failures = vec![None; assumed.len()];
        let rows = self.rows(requests, &assumed, lookups, &mut failures)?;
        let evaluated = Evaluated::of(self, &rows).map_err(internal)?;
        let asked = assumed.into_iter().zip(failures).enumerate();
        Ok(asked
            .map(|(row, (assumed, failure))| failure.map_or_else(|| evaluated.question(row, assumed), Err))
            .collect())
    }

    /// Most subjects are not restricted.
    fn first_guess(&self) -> Readings {
        let facts = self.plan.facts.iter().filter(|_| !self.assumed_facts.is_empty());
        facts.map(|fact| matches!(fact.kind, FactKind::Restricted { .. }).then_some(0)).collect()
    }

    fn rows(
        &self,
        requests: &[ArrayRef],
        assumed: &[Readings],
        lookups: &Lookups,
        failures: &mut [Option<String>],
    ) -> Result<RecordBatch, Fault> {
        let mut columns = requests.to_vec();
        columns.extend(self.plan.types[requests.len()..].iter().map(|of| new_null_array(of, assumed.len())));
        let batch = |columns: &[ArrayRef]| RecordBatch::try_new(Arc::clone(&self.schema), columns.to_vec());
        for (table, (lookup, key)) in self.plan.lookups.iter().zip(&self.lookup_keys).enumerate() {
            let keys = key.evaluate(&batch(&columns).map_err(internal)?).map_err(internal)?;
            let found = lookups.fetch(table, &keys, failures)?;
            columns.splice(lookup.first_column..lookup.first_column + found.len(), found);
        }
        for &fact in &self.assumed_facts {
            let (column, units) =
                (self.plan.facts[fact].column, assumed.iter().map(|readings| readings[fact]));
            let wanted = &self.plan.types[column];
            let values: ArrayRef = match *wanted {
                DataType::Decimal128(_, scale) | DataType::Decimal256(_, scale) => {
                    let decimals = Decimal128Array::from_iter(units.map(|units| units.map(i128::from)));
                    Arc::new(decimals.with_data_type(DataType::Decimal128(38, scale)))
                }
                _ => Arc::new(Int64Array::from_iter(units)),
            };
            columns[column] = cast(&values, wanted).map_err(internal)?;
        }
        batch(&columns).map_err(internal)
    }
}

impl<'a> Evaluated<'a> {
    fn of(check: &'a Check, rows: &'a RecordBatch) -> Result<Self> {
        let mut tallies = Vec::new();
        for TallyFormulas { partition, value } in &check.tallies {
            let partition = partition.iter().map(|key| key.evaluate(rows)).collect::<Result<_>>()?;
            tallies.push(TallyFormulas { partition, value: value.evaluate(rows)? });
        }
        let subjects =
            check.subjects.iter().map(|subject| subject.as_ref().map(|of| of.evaluate(rows)).transpose());
        let subjects = subjects.collect::<Result<_>>()?;
        Ok(Self { check, rows, tallies, subjects, branches: check.branches.evaluate(rows)? })
    }

    fn question(&self, row: usize, assumed: Readings) -> Result<Question, String> {
        let plan = &self.check.plan;
        let joined = |columns: &[usize]| {
            let mut whole = no_parts();
            for &column in columns {
                push_part(&mut whole, text_at(self.rows.column(column), row).as_deref());
            }
            whole
        };
        let restrictions = self.restrictions(row)?;
        let context =
            Context { lists: &self.check.lists, shadow: &self.check.shadow, restrictions: &restrictions };
        let digest = Sha256::digest(joined(&plan.binding_columns));
        Ok(Question {
            key: joined(&plan.request.primary_key),
            shard: plan
                .shard_column
                .and_then(|column| text_at(self.rows.column(column), row))
                .map(String::from),
            fingerprint: BASE64_URL_SAFE_NO_PAD.encode(&digest[..FINGERPRINT_BYTES]),
            contributions: (0..self.tallies.len())
                .map(|tally| self.contribution(tally, row))
                .collect::<Result<_, _>>()?,
            clauses: self.branches.clauses(row, &context),
            restrictions,
            assumed,
        })
    }

    fn contribution(&self, tally: usize, row: usize) -> Result<Contribution, String> {
        let TallyFormulas { partition: keys, value } = &self.tallies[tally];
        let mut partition = no_parts();
        for key in keys {
            push_part(&mut partition, key.text(row)?.as_deref());
        }
        if self.check.plan.tallies[tally].kind == TallyKind::Distinct {
            return Ok(Contribution {
                partition,
                amount: value.text(row)?.map(|member| Amount::Member(member.into())),
            });
        }
        match value.units(row)? {
            Some(units) if !(0..=MAX_AMOUNT.into()).contains(&units) => {
                Err("a check adds up values from 0 to 10^15 units of their last decimal place".to_owned())
            }
            units => Ok(Contribution { partition, amount: units.map(|units| Amount::Units(units as i64)) }),
        }
    }

    /// Nobody on an allow list counts as restricted, even if they were before they got on it.
    fn restrictions(&self, row: usize) -> Result<Vec<Option<String>>, String> {
        let times = self.rows.column(self.check.plan.request.columns.len());
        let now_ms = times.as_primitive::<TimestampNanosecondType>().value(row) / 1_000_000;
        let mut keys = Vec::with_capacity(self.subjects.len());
        for (fact, subjects) in self.check.plan.facts.iter().zip(&self.subjects) {
            let (FactKind::Restricted { subject_type, .. }, Some(subjects)) = (&fact.kind, subjects) else {
                keys.push(None);
                continue;
            };
            let subject = subjects.text(row)?;
            let subject =
                subject.filter(|subject| self.check.lists.allowing(subject_type, subject, now_ms).is_none());
            keys.push(subject.map(|subject| restriction_key(subject_type, &subject)));
        }
        Ok(keys)
    }
}
