//! Turns a test's `Given` tables into the records that a topic would hold.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use weir_connectors::format::{Format, json};
use weir_plan::{ColumnKind, TIMESTAMP, Table, suggestion};
use weir_project::Planned;

use super::parse::Case;
use super::table::{self, value_of};

/// The day that a time without a date belongs to.
pub const DEFAULT_DAY: &str = "2026-01-01";
/// A column that says how often its row is given. `{n}` in any cell counts the copies from 1.
const COPIES: &str = "(copies)";
const MAX_COPIES: u32 = 100_000;

/// By source or lookup table.
pub type Records = BTreeMap<String, Vec<String>>;

/// A table that the pipeline reads, and the format of its records.
struct Readable<'a> {
    table: &'a Table,
    format: Format,
}

pub fn of(case: &Case, planned: &Planned) -> Result<Records> {
    let mut tables = Vec::new();
    for source in &planned.tables.sources {
        tables.push(Readable { table: &source.table, format: source.format });
    }
    for lookup in &planned.tables.lookups {
        // A lookup's record holds its key beside its value, whatever the format of the value.
        tables.push(Readable { table: &lookup.table, format: Format::JSON });
    }
    let mut records = Records::new();
    for given in &case.given {
        let Some(readable) = tables.iter().find(|readable| readable.table.name == given.name) else {
            let names = tables.iter().map(|readable| readable.table.name.as_str());
            let help = suggestion(&given.name, names).unwrap_or_default();
            bail!("the pipeline reads no table `{}`; {help}", given.name);
        };
        for row in &given.rows {
            for copy in 1..=copies(given, row)? {
                records.entry(given.name.clone()).or_default().push(record(given, row, copy, readable)?);
            }
        }
    }
    Ok(records)
}

fn copies(given: &table::Table, row: &[String]) -> Result<u32> {
    let column = given.header.iter().position(|name| name == COPIES);
    let Some(text) = column.and_then(|column| value_of(&row[column])) else { return Ok(1) };
    let copies = text.parse().ok().filter(|copies| *copies <= MAX_COPIES);
    copies.with_context(|| format!("{COPIES} takes a whole number up to {MAX_COPIES}"))
}

fn record(given: &table::Table, row: &[String], copy: u32, readable: &Readable) -> Result<String> {
    let Readable { table, format } = *readable;
    let mut fields = Vec::new();
    for (name, cell) in given.header.iter().zip(row).filter(|(name, _)| *name != COPIES) {
        let Some(column) = table.stored_columns().find(|column| column.name == *name) else {
            let help = suggestion(name, table.stored_columns().map(|column| column.name.as_str()))
                .unwrap_or_default();
            bail!("`{}` has no column `{name}` that a record holds; {help}", table.name);
        };
        let value = match value_of(&cell.replace("{n}", &copy.to_string())) {
            None => "null".to_owned(),
            Some(text) if format == Format::RawString && column.kind == ColumnKind::Payload => {
                return Ok(text);
            }
            Some(text) if column.is_json && json::is_valid(&text) => text,
            Some(_) if column.is_json => bail!("`{name}` takes JSON"),
            Some(text) if column.data_type == TIMESTAMP => json::quote(&with_day(&text)),
            Some(text) => json::quote(&text),
        };
        fields.push(format!("{}:{value}", json::quote(name)));
    }
    Ok(if format == Format::RawString { String::new() } else { format!("{{{}}}", fields.join(",")) })
}

pub fn with_day(time: &str) -> String {
    if time.as_bytes().get(2) == Some(&b':') { format!("{DEFAULT_DAY} {time}") } else { time.to_owned() }
}
