//! Expressions whose failure for one request leaves the others alone.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, new_null_array};
use datafusion::arrow::compute::concat;
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Int64Type, SchemaRef};
use datafusion::arrow::record_batch::RecordBatch;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::physical_expr::PhysicalExpr;
use weir_connectors::format::cell_text;
use weir_plan::{expr, plain_message};

pub(crate) struct Formula(Arc<dyn PhysicalExpr>);

pub(crate) struct Values {
    /// Null where a row failed.
    array: ArrayRef,
    failures: HashMap<usize, String>,
}

/// The value for one request, or why there is none.
pub(crate) type Cell<T> = Result<Option<T>, String>;

impl Formula {
    pub fn new(expr: &Expr, schema: &SchemaRef) -> Result<Self> {
        expr::compile(expr, schema).map(Self)
    }

    /// For an integer or a decimal, which [`Values::units`] then reads. Also gives its decimal places.
    pub fn of_number(number: &Expr, schema: &SchemaRef) -> Result<(Self, i8)> {
        let typed = DFSchema::try_from(Arc::clone(schema))?;
        let (wanted, places) = match number.get_type(&typed)? {
            DataType::Decimal128(_, places) | DataType::Decimal256(_, places) => {
                (DataType::Decimal128(38, places), places)
            }
            DataType::UInt64 => (DataType::Decimal128(38, 0), 0),
            _ => (DataType::Int64, 0),
        };
        Ok((Self::new(&number.clone().cast_to(&wanted, &typed)?, schema)?, places))
    }

    pub fn evaluate(&self, rows: &RecordBatch) -> Result<Values> {
        let over = |rows: &RecordBatch| self.0.evaluate(rows)?.into_array(rows.num_rows());
        let mut failures = HashMap::new();
        if let Ok(array) = over(rows) {
            return Ok(Values { array, failures });
        }
        let null = new_null_array(&self.0.data_type(rows.schema_ref())?, 1);
        let mut parts = Vec::new();
        for row in 0..rows.num_rows() {
            parts.push(over(&rows.slice(row, 1)).unwrap_or_else(|error| {
                failures.insert(row, plain_message(&error));
                Arc::clone(&null)
            }));
        }
        Ok(Values { array: concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?, failures })
    }
}

impl Values {
    pub fn text(&self, row: usize) -> Cell<Cow<'_, str>> {
        self.check(row)?;
        Ok(text_at(&self.array, row))
    }

    pub fn is_true(&self, row: usize) -> Result<bool, String> {
        self.check(row)?;
        Ok(self.array.as_boolean_opt().is_some_and(|flags| flags.is_valid(row) && flags.value(row)))
    }

    /// In units of the last decimal place.
    pub fn units(&self, row: usize) -> Cell<i128> {
        self.check(row)?;
        let integer = self.array.as_primitive_opt::<Int64Type>().map(|integers| integers.value(row).into());
        let decimal = || Some(self.array.as_primitive_opt::<Decimal128Type>()?.value(row));
        Ok(integer.or_else(decimal).filter(|_| self.array.is_valid(row)))
    }

    fn check(&self, row: usize) -> Result<(), String> {
        self.failures.get(&row).cloned().map_or(Ok(()), Err)
    }
}

pub(crate) fn text_at(array: &ArrayRef, row: usize) -> Option<Cow<'_, str>> {
    match array.as_string_opt::<i32>() {
        Some(texts) => texts.is_valid(row).then(|| texts.value(row).into()),
        None => cell_text(array, row).map(Cow::Owned),
    }
}

/// Adds a part to a text that no other parts give: `1:a:3:b:c` is not `3:a:b:1:c`.
pub fn push_part(whole: &mut String, part: Option<&str>) {
    match part {
        Some(part) => whole.extend([":", itoa::Buffer::new().format(part.len()), ":", part]),
        None => whole.push_str(":-"),
    }
}

/// For [`push_part`], with room for the usual parts.
pub fn no_parts() -> String {
    String::with_capacity(64)
}
