//! How records are spelled: JSON objects or raw lines.

mod column;
mod connect;
mod decode;
mod encode;
pub mod envelope;
mod fields;
mod header;
pub mod json;
mod layout;
pub(crate) mod names;
mod stray;
mod time;
mod written_time;
mod zone;

use datafusion::arrow::datatypes::DataType;
use weir_engine::Decoder;
use weir_plan::{ColumnKind, Options, PlanError, Table, type_name};

pub(crate) use encode::largest_possible_record;
pub use encode::{Encoded, cell_text, json_cells};
pub(crate) use fields::Fields;
pub(crate) use header::has_registry_header;
pub use header::record_text;
pub use layout::Layout;
pub use time::TimeFormat;
pub(crate) use time::time_text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json(TimeFormat),
    /// The whole record is one `TEXT` value.
    RawString,
}

impl Format {
    pub const JSON: Self = Self::Json(TimeFormat::Rfc3339);

    pub(crate) fn read(options: &mut Options, table: &Table) -> Result<Self, PlanError> {
        options.require("format")?;
        let is_json = options.choice("format", &[("json", true), ("raw_string", false)])? == Some(true);
        if is_json && !options.flag("json.unstructured")? {
            return Ok(Self::Json(
                options.choice("json.timestamp_format", TimeFormat::NAMES)?.unwrap_or(TimeFormat::Rfc3339),
            ));
        }
        let payload: Vec<_> =
            table.columns.iter().filter(|column| column.kind == ColumnKind::Payload).collect();
        match payload[..] {
            [only] if only.data_type == DataType::Utf8 => Ok(Self::RawString),
            _ => Err(options
                .error("format", "a raw_string or unstructured table has one TEXT or JSON column, `value`, besides generated ones")),
        }
    }

    /// Fails unless records can be decoded into the table's columns.
    pub(crate) fn check_readable(table: &Table) -> Result<(), PlanError> {
        if table.columns.is_empty() {
            return Err(PlanError::new(table.place, "a source table must list its columns"));
        }
        for column in table.stored_columns() {
            match &column.kind {
                ColumnKind::Metadata(key) => decode::check_metadata(key, column)?,
                _ if column::is_readable(&column.data_type) => {}
                _ => {
                    let message =
                        format!("a source cannot have a column of type {}", type_name(&column.data_type));
                    return Err(PlanError::new(column.place, message));
                }
            }
        }
        Ok(())
    }

    /// What a file that stands in for the table must hold.
    pub fn layout(self, table: &Table) -> Layout {
        match self {
            Self::RawString => Layout::Lines,
            Self::Json(_) => Layout::Fields(
                table.columns.iter().filter(|column| decode::is_field_of_file(column)).cloned().collect(),
            ),
        }
    }

    /// `table` must have passed the checks for a source.
    pub fn decoder(self, table: &Table) -> Box<dyn Decoder> {
        Box::new(decode::TableDecoder::new(self, table))
    }
}
