//! A table whose rows are fetched by key.

use std::sync::{Arc, Mutex, PoisonError};

use datafusion::common::{Result, exec_err};
use weir_plan::Table;

use super::admission::Admission;
use crate::error::Error;
use crate::retry::RetryPolicy;
use crate::rows::Rows;
use crate::source::{Lookup, Origin, RawBatch};
use crate::wiring::LookupInput;

pub(crate) struct LookupTable {
    name: Arc<str>,
    service: Box<dyn Lookup>,
    admission: Admission,
    retries: RetryPolicy,
    /// A failure of the service is no fault of the rows, so the job must stop, not reject them.
    outage: Mutex<Option<Error>>,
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

    /// Fails if its service has.
    pub fn check(&self) -> Result<(), Error> {
        self.outage.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }

    /// A row for each key that has a value, whose record is the key's index.
    pub fn fetch(&self, keys: &[&str]) -> Result<Rows> {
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
