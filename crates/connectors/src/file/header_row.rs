//! Finds the separator and the header of CSV, below any title rows.

use std::collections::BTreeMap;
use std::io;

use csv::{ByteRecord, ReaderBuilder};
use weir_plan::Column;

use crate::format::TimeFormat;
use crate::format::names::are_alike;

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows may stand above the header.
const MAX_TITLE_ROWS: usize = 50;
/// Enough for the table's rows to outnumber its titles.
const ROWS_TO_GUESS_FROM: usize = 4 * MAX_TITLE_ROWS;
const MAX_NAME_BYTES: usize = 64;

pub(super) struct HeaderRow {
    pub separator: u8,
    /// How many rows stand above it.
    pub titles: usize,
    pub cells: ByteRecord,
}

pub(super) fn reader<R: io::Read>(text: R, separator: u8) -> csv::Reader<R> {
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(text)
}

/// The number of cells up to the last one that is not blank.
pub(super) fn filled_width(row: &ByteRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| is_blank(cell)).count()
}

fn is_blank(cell: &[u8]) -> bool {
    cell.trim_ascii().is_empty()
}

fn first_rows(head: &[u8], separator: u8, count: usize) -> Vec<ByteRecord> {
    reader(head, separator).byte_records().take(count).flatten().collect()
}

impl HeaderRow {
    /// The row, under any separator, that names the most `columns`.
    pub fn naming(head: &[u8], columns: &[Column]) -> io::Result<Self> {
        let (mut best, mut most) = (None, 0);
        for separator in SEPARATORS {
            for (titles, cells) in first_rows(head, separator, MAX_TITLE_ROWS + 1).into_iter().enumerate() {
                let names = Vec::from_iter(cells.iter().map(String::from_utf8_lossy));
                let is_named = |column: &&Column| names.iter().any(|name| are_alike(&column.name, name));
                let named = columns.iter().filter(is_named).count();
                if named > most {
                    (best, most) = (Some(Self { separator, titles, cells }), named);
                }
            }
        }
        best.ok_or_else(|| {
            let names = Vec::from_iter(columns.iter().map(|column| column.name.as_str()));
            io::Error::other(format!(
                "it is neither JSON nor CSV with a header that names the columns {}",
                names.join(", ")
            ))
        })
    }

    /// For a file whose columns are not known. None if it looks like plain lines.
    pub fn guess(head: &[u8], is_named_like_csv: bool) -> io::Result<Option<Self>> {
        let shapes = SEPARATORS.map(|separator| Shape::of(head, separator));
        let tables = shapes.iter().rev().filter(|shape| shape.is_table());
        let header = match tables.max_by_key(|shape| (shape.rows_of_width, shape.width)) {
            Some(shape) => shape.header(),
            None if is_named_like_csv => shapes[0].header(),
            None => None,
        };
        let Some(header) = header else { return Ok(None) };
        let Some(value) = header.cells.iter().find(|cell| is_value(cell)) else {
            let is_name = |cell: &[u8]| cell.len() <= MAX_NAME_BYTES && !cell.contains(&b'"');
            return Ok((is_named_like_csv || header.cells.iter().all(is_name)).then_some(header));
        };
        if !is_named_like_csv {
            return Ok(None);
        }
        Err(io::Error::other(format!(
            "it seems to have no header, since its first row holds {}; add a row that names the columns, \
             or declare the table in a --pipeline",
            String::from_utf8_lossy(value)
        )))
    }

    pub fn names(&self) -> Vec<String> {
        self.cells.iter().map(|cell| String::from_utf8_lossy(cell).trim().to_owned()).collect()
    }
}

/// A number, or something that starts with a date.
fn is_value(cell: &[u8]) -> bool {
    let text = String::from_utf8_lossy(cell.trim_ascii());
    let is_number =
        text.contains(|c: char| c.is_ascii_digit()) && text.replace(',', ".").parse::<f64>().is_ok();
    is_number || text.get(.."2026-01-31".len()).is_some_and(|date| TimeFormat::Rfc3339.parse(date).is_ok())
}

/// The first rows of a file under one separator.
struct Shape {
    separator: u8,
    rows: Vec<ByteRecord>,
    /// The number of cells that the most cells' rows have.
    width: usize,
    rows_of_width: usize,
}

impl Shape {
    fn of(head: &[u8], separator: u8) -> Self {
        let rows = first_rows(head, separator, ROWS_TO_GUESS_FROM);
        let mut rows_by_width = BTreeMap::new();
        for row in &rows {
            *rows_by_width.entry(row.len()).or_insert(0) += 1;
        }
        let commonest = rows_by_width.into_iter().max_by_key(|(width, rows)| width * rows);
        let (width, rows_of_width) = commonest.unwrap_or_default();
        Self { separator, rows, width, rows_of_width }
    }

    fn is_table(&self) -> bool {
        self.width > 1 && self.rows_of_width * 3 >= self.rows.len()
    }

    /// The first of the fullest rows. Spreadsheets pad a title to the table's width, and data frames
    /// leave the first name empty.
    fn header(&self) -> Option<HeaderRow> {
        let in_table = self.rows.iter().filter(|row| row.len() == self.width);
        let used = in_table.map(filled_width).max()?;
        let fullness = |row: &ByteRecord| {
            let first_counted = usize::from(used > 1);
            row.iter().take(used).skip(first_counted).filter(|cell| !is_blank(cell)).count()
        };
        let candidates = self.rows.iter().enumerate().take(MAX_TITLE_ROWS + 1);
        let candidates = Vec::from_iter(candidates.filter(|(_, row)| row.len() >= used));
        // A header with a gap must not lose to a full row of values below it.
        let above_values = candidates.iter().take_while(|(_, row)| !row.iter().any(is_value)).count().max(1);
        let (titles, cells) =
            candidates.into_iter().take(above_values).rev().max_by_key(|(_, row)| fullness(row))?;
        Some(HeaderRow { separator: self.separator, titles, cells: cells.clone() })
    }
}
