//! Turns a test's `Given` tables into the records that a topic would hold.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use weir_connectors::format::{Format, json};
use weir_plan::{ColumnKind, TIMESTAMP, Table, suggestion};

use super::parse::{self, Case, value_of};
use crate::project::Planned;

/// The day that a time without a date belongs to.
pub const DEFAULT_DAY: &str = "2026-01-01";
/// A column that says how often its row is given. `{n}` in any cell counts the copies from 1.
const COPIES: &str = "(copies)";
const MAX_COPIES: u32 = 100_000;

/// By source or lookup table.
pub type Records = BTreeMap<String, Vec<String>>;

pub fn of(case: &Case, planned: &Planned) -> Result<Records> {
    let sources = planned.tables.sources.iter().map(|source| (&source.table, source.format));
    // A lookup's record holds its key beside its value, whatever the format of the value.
    let lookups = planned.tables.lookups.iter().map(|lookup| (&lookup.table, Format::JSON));
    let readable: Vec<(&Table, Format)> = sources.chain(lookups).collect();
    let mut records = Records::new();
    for given in &case.given {
        let help = || {
            suggestion(&given.name, readable.iter().map(|(table, _)| table.name.as_str())).unwrap_or_default()
        };
        let (table, format) = readable
            .iter()
            .find(|(table, _)| table.name == given.name)
            .with_context(|| format!("the pipeline reads no table `{}`; {}", given.name, help()))?;
        for row in &given.rows {
            let copies =
                given.header.iter().position(|name| name == COPIES).and_then(|column| value_of(&row[column]));
            let copies =
                copies.map_or(Some(1), |copies| copies.parse().ok().filter(|copies| *copies <= MAX_COPIES));
            for copy in
                1..=copies.with_context(|| format!("{COPIES} takes a whole number up to {MAX_COPIES}"))?
            {
                records
                    .entry(table.name.clone())
                    .or_default()
                    .push(record(given, row, copy, table, *format)?);
            }
        }
    }
    Ok(records)
}

fn record(given: &parse::Table, row: &[String], copy: u32, table: &Table, format: Format) -> Result<String> {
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
