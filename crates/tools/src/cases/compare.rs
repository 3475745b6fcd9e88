//! Compares a sink's rows with an `Expect` table: in any order, and on the columns it lists.

use std::ops::Range;

use anyhow::{Context, Result};
use datafusion::arrow::datatypes::DataType;
use serde_json::Value;
use weir_connectors::format::TimeFormat;
use weir_plan::suggestion;

use super::execute::Results;
use super::records::{DEFAULT_DAY, with_day};
use super::table::{Table, cell_of, render, value_of};

const MAX_SHOWN_ROWS: usize = 20;

pub struct Mismatch {
    pub report: String,
    /// The lines of the test file to replace, for the test to pass.
    pub lines: Range<usize>,
    pub replacement: Vec<String>,
}

pub fn compare(expected: &Table, results: &Results) -> Result<Option<Mismatch>> {
    let name = &expected.name;
    let help = || suggestion(name, results.keys().map(String::as_str)).unwrap_or_default();
    let written =
        results.get(name).with_context(|| format!("the pipeline writes no table `{name}`; {}", help()))?;
    let columns = || written.schema.fields().iter().map(|field| field.name().as_str());
    let header = if expected.header.is_empty() {
        columns().map(str::to_owned).collect()
    } else {
        expected.header.clone()
    };
    let types = header.iter().map(|column| {
        let help = || suggestion(column, columns()).unwrap_or_default();
        written
            .schema
            .field_with_name(column)
            .ok()
            .map(|field| field.data_type())
            .with_context(|| format!("`{name}` has no column `{column}`; {}", help()))
    });
    let types: Vec<&DataType> = types.collect::<Result<_>>()?;
    let cells =
        |row: &Value| Vec::from_iter(header.iter().zip(&types).map(|(column, of)| cell(&row[column], of)));
    let found: Vec<Vec<String>> = written.rows.iter().map(cells).collect();
    let mut missing = Vec::new();
    let mut surplus = found.clone();
    for row in &expected.rows {
        match surplus
            .iter()
            .position(|found| (0..row.len()).all(|column| agree(&row[column], &found[column], types[column])))
        {
            Some(matched) => drop(surplus.remove(matched)),
            None => missing.push(row.clone()),
        }
    }
    if missing.is_empty() && surplus.is_empty() {
        return Ok(None);
    }
    let report = format!(
        "`{name}` lacks {} expected rows (-) and has {} others (+)\n{}",
        missing.len(),
        surplus.len(),
        diff(&header, &missing, &surplus)
    );
    let replacement = [vec![format!("Expect {name}:"), String::new()], render(&header, &found)].concat();
    Ok(Some(Mismatch { report, lines: expected.lines.clone(), replacement }))
}

fn diff(header: &[String], missing: &[Vec<String>], surplus: &[Vec<String>]) -> String {
    let missing = &missing[..missing.len().min(MAX_SHOWN_ROWS)];
    let surplus = &surplus[..surplus.len().min(MAX_SHOWN_ROWS)];
    // The header and its rule have no mark.
    let marks = [vec![" "; 2], vec!["-"; missing.len()], vec!["+"; surplus.len()]].concat();
    let lines = render(header, &[missing, surplus].concat());
    Vec::from_iter(marks.iter().zip(lines).map(|(mark, line)| format!("{mark} {line}"))).join("\n")
}

/// The first table in which two runs differ.
pub fn first_difference<'a>(one: &'a Results, other: &Results) -> Option<&'a str> {
    // Sums of floats may differ in their last digits.
    let rounded = |value: &Value| {
        value
            .as_f64()
            .filter(|_| value.is_f64())
            .map_or_else(|| value.to_string(), |float| format!("{float:.9e}"))
    };
    let sorted = |rows: &[Value]| {
        let mut rows = Vec::from_iter(
            rows.iter().filter_map(Value::as_object).map(|row| Vec::from_iter(row.values().map(rounded))),
        );
        rows.sort();
        rows
    };
    one.iter()
        .zip(other.values())
        .find(|((_, one), other)| sorted(&one.rows) != sorted(&other.rows))
        .map(|((table, _), _)| table.as_str())
}

fn cell(value: &Value, data_type: &DataType) -> String {
    match (value, data_type) {
        (Value::Null, _) => String::new(),
        (Value::String(time), DataType::Timestamp(..)) => {
            let time = time.trim_end_matches('Z').trim_end_matches(".000").replace('T', " ");
            time.trim_start_matches(DEFAULT_DAY).trim_start().to_owned()
        }
        (Value::String(text), _) => cell_of(text),
        (other, _) => other.to_string(),
    }
}

fn agree(expected: &str, found: &str, data_type: &DataType) -> bool {
    let (Some(expected), Some(found)) = (value_of(expected), value_of(found)) else {
        return expected == found;
    };
    let time = |text: &str| TimeFormat::Rfc3339.parse(&with_day(text)).ok();
    let json = |text: &str| serde_json::from_str::<Value>(text).ok();
    expected == found
        || match data_type {
            DataType::Timestamp(..) => time(&expected) == time(&found),
            DataType::Boolean => expected.eq_ignore_ascii_case(&found),
            _ if found.starts_with(['{', '[']) => {
                json(&expected).is_some_and(|expected| Some(expected) == json(&found))
            }
            decimal if decimal.is_decimal() => without_padding(&expected) == without_padding(&found),
            float if float.is_floating() => expected
                .parse::<f64>()
                .ok()
                .zip(found.parse::<f64>().ok())
                .is_some_and(|(expected, found)| (expected - found).abs() <= 1e-9 * found.abs()),
            _ => false,
        }
}

/// `1.50` is `1.5`, and `2.00` is `2`.
fn without_padding(decimal: &str) -> &str {
    if decimal.contains('.') { decimal.trim_end_matches('0').trim_end_matches('.') } else { decimal }
}
