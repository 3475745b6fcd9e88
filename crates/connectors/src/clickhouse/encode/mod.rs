//! Converts rows to the types of a table's columns, so that the server has nothing left to convert.
//!
//! The format is `RowBinaryWithNamesAndTypes`. Its header names the types that the rows were converted
//! for, and the server refuses the insert if the table has changed since.

mod cell;
mod constant;
mod kinds;
mod number;
mod text;
mod time;
mod value;

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::arrow::record_batch::RecordBatch;
use weir_plan::type_name;

use super::column_type::ColumnType;
use super::syntax::literal;
use super::table::Column;
use crate::format::cell_text;
use value::{Misfit, Value};

pub(super) const FORMAT: &str = "RowBinaryWithNamesAndTypes";

/// A value or a type is cut here, so that the rest of the reason fits into a dead letter.
const MAX_QUOTED_CHARS: usize = 150;

/// Why each row that cannot be stored is refused.
pub(super) type Refusals = BTreeMap<usize, String>;

pub(super) struct Encoder<'a> {
    columns: Vec<Conversion<'a>>,
    rows: usize,
}

struct Conversion<'a> {
    values: ArrayRef,
    is_json: bool,
    column: &'a Column,
    target: &'a ColumnType,
}

impl<'a> Encoder<'a> {
    /// Fails if the table has no place for one of the columns of `rows`, whatever its values.
    pub fn new(rows: &RecordBatch, table: &'a [Column]) -> Result<Self, String> {
        let columns = rows.schema_ref().fields().iter().zip(rows.columns());
        let columns = columns.map(|(field, values)| Conversion::new(field, values, table));
        Ok(Self { columns: columns.collect::<Result<_, _>>()?, rows: rows.num_rows() })
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().map(|conversion| conversion.column)
    }

    pub fn refusals(&self) -> Refusals {
        let mut refusals = Refusals::new();
        let mut scratch = Vec::new();
        for conversion in self.columns.iter().filter(|conversion| conversion.can_refuse()) {
            for row in 0..self.rows {
                scratch.clear();
                if let Err(misfit) = conversion.write(row, &mut scratch) {
                    refusals.entry(row).or_insert_with(|| conversion.reason(row, misfit));
                }
            }
        }
        refusals
    }

    /// The row as a constant for `IN`. None if it does not fit, or a column is nested.
    pub fn tuple(&self, row: usize) -> Option<String> {
        let mut parts = Vec::new();
        for conversion in &self.columns {
            let mut bytes = Vec::new();
            conversion.write(row, &mut bytes).ok()?;
            let value = constant::constant(conversion.target, &bytes)?;
            parts.push(format!("CAST({value}, {})", literal(&conversion.column.type_name)));
        }
        Some(format!("({})", parts.join(", ")))
    }

    /// Fails with the reason for the first of `rows` that does not fit.
    pub fn encode(&self, rows: impl IntoIterator<Item = usize>) -> Result<Vec<u8>, String> {
        let mut out = Vec::new();
        cell::write_length(self.columns.len(), &mut out);
        for column in self.columns() {
            cell::write_string(column.name.as_bytes(), &mut out);
        }
        for column in self.columns() {
            cell::write_string(column.type_name.as_bytes(), &mut out);
        }
        for row in rows {
            for conversion in &self.columns {
                conversion.write(row, &mut out).map_err(|misfit| conversion.reason(row, misfit))?;
            }
        }
        Ok(out)
    }
}

impl<'a> Conversion<'a> {
    fn new(field: &Field, values: &ArrayRef, table: &'a [Column]) -> Result<Self, String> {
        let name = field.name();
        let Some(column) = table.iter().find(|column| column.name == *name) else {
            return Err(format!(
                "has no column `{name}`. Add it in a new file under sql/, and run `weir migrate`"
            ));
        };
        if column.is_computed() {
            return Err(format!(
                "computes its {} column `{name}` by itself. Leave it out of the sink",
                column.default_kind
            ));
        }
        let has = format!("has the column `{name}` of type {}", column.type_name);
        let Some(target) = &column.column_type else {
            return Err(format!(
                "{has}, which Weir cannot write. Write to an EPHEMERAL column, and compute `{name}` from it with DEFAULT"
            ));
        };
        let values = match values.data_type() {
            DataType::Dictionary(_, plain) => {
                cast(values, plain).map_err(|error| format!("{has}: {error}"))?
            }
            _ => Arc::clone(values),
        };
        let is_json = kinds::is_json(field);
        if !is_json && !kinds::can_fill(values.data_type(), target) {
            let source = type_name(values.data_type());
            let advice = if values.data_type().is_string() {
                "If it holds JSON, list the sink's columns and declare it as JSON"
            } else {
                "Convert it in the query, or change the column"
            };
            return Err(format!("{has}, which no {source} can fill. {advice}"));
        }
        Ok(Self { values, is_json, column, target })
    }

    fn can_refuse(&self) -> bool {
        let refuses_nulls = self.values.null_count() > 0 && !matches!(self.target, ColumnType::Nullable(_));
        refuses_nulls || !kinds::always_fills(self.values.data_type(), self.target)
    }

    fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<(), Misfit> {
        match &Value::of(&self.values, row)? {
            Value::Text(json) if self.is_json => cell::write(&Value::Json(json), self.target, out),
            value => cell::write(value, self.target, out),
        }
    }

    fn reason(&self, row: usize, misfit: Misfit) -> String {
        let Column { name, type_name, .. } = self.column;
        let type_name = shortened(type_name);
        if self.values.is_null(row) {
            return format!("`{name}` is null, and its ClickHouse column is not Nullable: it is {type_name}");
        }
        let mut value = shortened(&cell_text(&self.values, row).unwrap_or_default());
        if self.values.data_type().is_string() {
            value = format!("'{value}'");
        }
        format!("`{name}` is {value}, which does not fit the ClickHouse type {type_name}: {misfit}")
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(MAX_QUOTED_CHARS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
