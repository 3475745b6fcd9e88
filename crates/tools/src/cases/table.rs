//! A Markdown table, read and written.

use std::ops::Range;

#[derive(Default)]
pub struct Table {
    pub name: String,
    /// From its instruction to its last row.
    pub lines: Range<usize>,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Table {
    pub fn add(&mut self, cells: Vec<String>, line: usize) -> Result<(), String> {
        let is_rule = self.lines.end == line
            && self.rows.is_empty()
            && cells.iter().all(|cell| cell.contains('-') && cell.chars().all(|c| "-:".contains(c)));
        self.lines.end = line + 1;
        if self.header.is_empty() {
            self.header = cells;
        } else if cells.len() != self.header.len() {
            return Err(format!(
                "this row has {} cells and the header {}; write a | inside a cell as \\|",
                cells.len(),
                self.header.len()
            ));
        } else if !is_rule {
            self.rows.push(cells);
        }
        Ok(())
    }
}

pub fn cells(row: &str) -> Vec<String> {
    let row = row[1..].replace("\\|", "\0");
    row.strip_suffix('|').unwrap_or(&row).split('|').map(|cell| cell.trim().replace('\0', "|")).collect()
}

/// A cell's value: null if it is empty, and exactly what is between the quotes if it has them.
pub fn value_of(cell: &str) -> Option<String> {
    let quoted = cell.starts_with('"').then(|| serde_json::from_str(cell).ok()).flatten();
    (!cell.is_empty()).then(|| quoted.unwrap_or(cell.to_owned()))
}

/// The opposite of [`value_of`].
pub fn cell_of(value: &str) -> String {
    let needs_quotes = value.is_empty()
        || value.trim() != value
        || value.starts_with('"')
        || value.contains(char::is_control);
    if needs_quotes { serde_json::Value::from(value).to_string() } else { value.to_owned() }
}

/// The header, its rule and the rows, with the columns aligned.
pub fn render(header: &[String], rows: &[Vec<String>]) -> Vec<String> {
    let escaped = |cell: &String| cell.replace('|', "\\|");
    let width = |column: usize| {
        rows.iter()
            .map(|row| &row[column])
            .chain([&header[column]])
            .map(|cell| escaped(cell).chars().count())
            .max()
    };
    let widths: Vec<usize> = (0..header.len()).filter_map(width).collect();
    let line = |cells: &[String]| {
        cells
            .iter()
            .zip(&widths)
            .fold("|".to_owned(), |line, (cell, width)| format!("{line} {:width$} |", escaped(cell)))
    };
    let rule: Vec<String> = widths.iter().map(|width| "-".repeat(*width)).collect();
    [line(header), line(&rule)].into_iter().chain(rows.iter().map(|row| line(row))).collect()
}
