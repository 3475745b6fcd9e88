//! Appends to each row the columns of a record fetched by key.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, BooleanArray, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalExpr;

use super::operator::Operator;
use crate::groups::Groups;
use crate::ingest::LookupTable;
use crate::rows::Rows;

pub(super) struct Lookup {
    pub table: Arc<LookupTable>,
    pub key: Arc<dyn PhysicalExpr>,
    pub keeps_unmatched: bool,
    pub output: SchemaRef,
}

impl Operator for Lookup {
    fn prepare(&self, _input: usize, rows: &Rows) -> Result<Rows> {
        let keys = self.key.evaluate(&rows.batch)?.into_array(rows.len())?;
        let groups = Groups::of(std::slice::from_ref(&keys), rows.len())?;
        let asked: Vec<usize> =
            groups.firsts.iter().map(|&row| row as usize).filter(|&row| keys.is_valid(row)).collect();
        let found =
            self.table.fetch(&Vec::from_iter(asked.iter().map(|&row| keys.as_string::<i32>().value(row))))?;
        let mut found_row = vec![None; groups.firsts.len()];
        for (row, key) in (0..).zip(found.tags.records()) {
            found_row[groups.ids[asked[key]]] = Some(row);
        }
        let matches = UInt32Array::from_iter(groups.ids.iter().map(|&group| found_row[group]));
        let columns =
            rows.batch.columns().iter().cloned().chain(take_arrays(found.batch.columns(), &matches, None)?);
        let joined = Rows::new(&self.output, columns, rows.tags.clone())?;
        match matches.nulls().filter(|_| !self.keeps_unmatched) {
            Some(present) => joined.filter(&BooleanArray::new(present.inner().clone(), None)),
            None => Ok(joined),
        }
    }
}
