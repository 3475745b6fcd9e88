//! What the table that reads a file expects of a record.

use weir_plan::{Column, ColumnKind};

use super::names;

#[derive(Clone)]
pub enum Layout {
    /// Any line.
    Lines,
    /// An object with these fields.
    Fields(Vec<Column>),
    /// An object with these fields, and with whichever others the file has.
    FieldsAndOthers(Vec<Column>),
    /// An object with whichever fields the file has, or a line if it seems to have none.
    Unknown,
}

impl Layout {
    pub(crate) fn columns(&self) -> &[Column] {
        match self {
            Self::Fields(columns) | Self::FieldsAndOthers(columns) => columns,
            Self::Lines | Self::Unknown => &[],
        }
    }

    pub(crate) fn takes_other_fields(&self) -> bool {
        !matches!(self, Self::Fields(_))
    }

    /// Where each of the columns is among the names that a CSV or Parquet file has.
    pub(crate) fn positions_in(&self, header: &[String]) -> Result<Vec<Option<usize>>, String> {
        let wanted = Vec::from_iter(self.columns().iter().map(|column| column.name.as_str()));
        let positions = names::positions(&wanted, header)?;
        let (found, missing): (Vec<_>, Vec<_>) =
            self.columns().iter().zip(&positions).partition(|(_, position)| position.is_some());
        // Keys alone would be rows of nulls.
        let has_values =
            self.takes_other_fields() || found.iter().any(|(column, _)| column.kind == ColumnKind::Payload);
        let is_needed =
            |column: &Column| !column.nullable || !has_values && column.kind == ColumnKind::Payload;
        if let Some((column, _)) = missing.iter().find(|(column, _)| is_needed(column)) {
            return Err(format!("it has no column `{}`; it has {}", column.name, header.join(", ")));
        }
        // With a column left over on each side, one may be a misspelling of the other.
        if !missing.is_empty() && found.len() < header.len() && !self.takes_other_fields() {
            let missing = Vec::from_iter(missing.iter().map(|(column, _)| column.name.as_str()));
            let (missing, header) = (missing.join(", "), header.join(", "));
            tracing::warn!("a file with the columns {header} lacks these, which are read as null: {missing}");
        }
        Ok(positions)
    }
}
