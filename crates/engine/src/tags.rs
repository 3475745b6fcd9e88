//! What rows carry beside their columns.

use std::ops::Range;

use datafusion::arrow::array::{AsArray, PrimitiveArray};
use datafusion::arrow::buffer::ScalarBuffer;
use datafusion::arrow::compute::FilterPredicate;
use datafusion::arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, Int8Type, Int64Type, UInt64Type};
use datafusion::common::Result;
use weir_state::Key;

pub(crate) const ADDED: i8 = 1;
pub(crate) const RETRACTED: i8 = -1;

/// A tag that no operator further on would look at is left out.
#[derive(Clone, Debug)]
pub struct Tags {
    /// Before a window: the event time. After it: when the result is due.
    pub times: ScalarBuffer<i64>,
    /// Before a window: the index of the row's record. After it: which result of its time it is.
    pub(crate) origins: Option<ScalarBuffer<u64>>,
    /// The results of one time and scope are computed, and taken back, together.
    pub(crate) scopes: Option<ScalarBuffer<Key>>,
    pub(crate) signs: Option<ScalarBuffer<i8>>,
}

impl Tags {
    pub(crate) fn at(times: ScalarBuffer<i64>) -> Self {
        Self { times, origins: None, scopes: None, signs: None }
    }

    pub(crate) fn len(&self) -> usize {
        self.times.len()
    }

    pub(crate) fn origin(&self, row: usize) -> u64 {
        self.origins.as_ref().map_or(0, |origins| origins[row])
    }

    pub(crate) fn scope(&self, row: usize) -> Key {
        self.scopes.as_ref().map_or(0, |scopes| scopes[row])
    }

    pub(crate) fn sign(&self, row: usize) -> i8 {
        self.signs.as_ref().map_or(ADDED, |signs| signs[row])
    }

    /// Before a window: the index of each row's record.
    pub fn records(&self) -> impl Iterator<Item = usize> {
        self.origins.iter().flatten().map(|&record| record as usize)
    }

    pub(crate) fn slice(&self, rows: Range<usize>) -> Self {
        Self {
            times: self.times.slice(rows.start, rows.len()),
            origins: self.origins.as_ref().map(|origins| origins.slice(rows.start, rows.len())),
            scopes: self.scopes.as_ref().map(|scopes| scopes.slice(rows.start, rows.len())),
            signs: self.signs.as_ref().map(|signs| signs.slice(rows.start, rows.len())),
        }
    }

    pub(crate) fn take(&self, rows: &[u32]) -> Self {
        Self {
            times: taken(&self.times, rows),
            origins: self.origins.as_ref().map(|origins| taken(origins, rows)),
            scopes: self.scopes.as_ref().map(|scopes| taken(scopes, rows)),
            signs: self.signs.as_ref().map(|signs| taken(signs, rows)),
        }
    }

    pub(crate) fn filter(&self, keep: &FilterPredicate) -> Result<Self> {
        Ok(Self {
            times: filtered::<Int64Type>(&self.times, keep)?,
            origins: self
                .origins
                .as_ref()
                .map(|origins| filtered::<UInt64Type>(origins, keep))
                .transpose()?,
            scopes: self.scopes.as_ref().map(|scopes| filtered::<UInt64Type>(scopes, keep)).transpose()?,
            signs: self.signs.as_ref().map(|signs| filtered::<Int8Type>(signs, keep)).transpose()?,
        })
    }

    pub(crate) fn concat(parts: &[&Self]) -> Self {
        Self {
            times: Vec::from_iter(parts.iter().map(|part| &part.times[..])).concat().into(),
            origins: joined(parts, |part| &part.origins, 0),
            scopes: joined(parts, |part| &part.scopes, 0),
            signs: joined(parts, |part| &part.signs, ADDED),
        }
    }
}

pub(crate) fn taken<T: ArrowNativeType>(values: &[T], rows: &[u32]) -> ScalarBuffer<T> {
    Vec::from_iter(rows.iter().map(|&row| values[row as usize])).into()
}

fn filtered<T: ArrowPrimitiveType>(
    values: &ScalarBuffer<T::Native>,
    keep: &FilterPredicate,
) -> Result<ScalarBuffer<T::Native>> {
    Ok(keep.filter(&PrimitiveArray::<T>::new(values.clone(), None))?.as_primitive::<T>().values().clone())
}

fn joined<T: ArrowNativeType>(
    parts: &[&Tags],
    tag: impl Fn(&Tags) -> &Option<ScalarBuffer<T>>,
    absent: T,
) -> Option<ScalarBuffer<T>> {
    parts.iter().find_map(|part| tag(part).as_ref())?;
    let mut values = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    for part in parts {
        match tag(part) {
            Some(of_part) => values.extend_from_slice(of_part),
            None => values.resize(values.len() + part.len(), absent),
        }
    }
    Some(values.into())
}
