//! Appends to each row the columns of a record fetched by key.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{Array, AsArray, BooleanArray, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_err};
use datafusion::physical_expr::PhysicalExpr;
use weir_plan::Table;

use crate::error::Error;
use crate::executor::Admission;
use crate::groups::Groups;
use crate::job::{LookupInput, RetryPolicy};
use crate::rows::Rows;
use crate::source::{Lookup, Origin, RawBatch};

pub(crate) struct LookupTable {
    name: Arc<str>,
    service: Box<dyn Lookup>,
    admission: Admission,
    retries: RetryPolicy,
    /// A failure of the service is no fault of the rows, so the job must stop, not reject them.
    outage: Mutex<Option<Error>>,
}

pub(crate) struct LookupJoin {
    pub table: Arc<LookupTable>,
    pub key: Arc<dyn PhysicalExpr>,
    pub keeps_unmatched: bool,
}

impl LookupTable {
    pub fn new(table: &Table, input: LookupInput, retries: RetryPolicy) -> Result<Self> {
        let admission = Admission::new(table, input.decoder)?;
        Ok(Self {
            name: table.name.as_str().into(),
            service: input.lookup,
            admission,
            retries,
            outage: Mutex::default(),
        })
    }

    /// Must be called before the rows that used this table, or their failures, go anywhere.
    pub fn check(&self) -> Result<(), Error> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }

    /// A row for each key that has a value, tagged with the key's index.
    fn fetch(&self, keys: &[&str]) -> Result<Rows> {
        let mut values = Vec::new();
        let mut outage = self.outage.lock().unwrap_or_else(PoisonError::into_inner);
        if outage.is_none() {
            *outage = self
                .retries
                .retry(&self.name, || self.service.fetch(keys).map(|fetched| values = fetched))
                .err();
        }
        if outage.is_some() {
            return exec_err!("`{}` is out of reach", self.name);
        }
        drop(outage);
        let mut batch = RawBatch::new(Origin::Topic(Arc::clone(&self.name)), 0);
        for (key, value) in keys.iter().zip(&values) {
            match value.clone().transpose() {
                Ok(record) => batch.push(0, None, Some(key.as_bytes()), record.as_deref()),
                Err(reason) => {
                    return exec_err!("the value of `{key}` in `{}` is unreadable: {reason}", self.name);
                }
            }
        }
        let admitted = self.admission.admit(&batch, None)?;
        match admitted.rejected.first() {
            Some((key, reason)) => {
                exec_err!("the value of `{}` in `{}` is unreadable: {reason}", keys[*key], self.name)
            }
            None => Ok(admitted.rows),
        }
    }
}

impl LookupJoin {
    pub fn apply(&self, rows: &Rows, output: &SchemaRef) -> Result<Rows> {
        let keys = self.key.evaluate(&rows.batch)?.into_array(rows.len())?;
        let groups = Groups::of(std::slice::from_ref(&keys), rows.len())?;
        let asked: Vec<usize> =
            groups.firsts.iter().map(|&row| row as usize).filter(|&row| keys.is_valid(row)).collect();
        let found =
            self.table.fetch(&Vec::from_iter(asked.iter().map(|&row| keys.as_string::<i32>().value(row))))?;
        let mut found_row = vec![None; groups.firsts.len()];
        for (row, &key) in (0..).zip(found.tags.values()) {
            found_row[groups.ids[asked[key as usize]]] = Some(row);
        }
        let matches = UInt32Array::from_iter(groups.ids.iter().map(|&group| found_row[group]));
        let columns =
            rows.batch.columns().iter().cloned().chain(take_arrays(found.batch.columns(), &matches, None)?);
        let joined = Rows::new(output, columns, rows.tags.clone())?;
        match matches.nulls().filter(|_| !self.keeps_unmatched) {
            Some(present) => joined.filter(&BooleanArray::new(present.inner().clone(), None)),
            None => Ok(joined),
        }
    }
}
