//! Reads a test file. Any line that is not a title, an instruction or a table is prose.

use std::ops::Range;

use anyhow::{Result, anyhow};

use crate::project::TextFile;

pub struct Case {
    pub title: String,
    /// Counted from 0, like all lines here.
    pub line: usize,
    pub settings: Vec<(String, String)>,
    pub given: Vec<Table>,
    pub expected: Vec<Table>,
}

#[derive(Default)]
pub struct Table {
    pub name: String,
    /// From its instruction to its last row.
    pub lines: Range<usize>,
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

pub fn parse(file: &TextFile) -> Result<Vec<Case>> {
    let mut cases: Vec<Case> = Vec::new();
    // Whether the table being read is an expected one.
    let mut open_table = None;
    for (line, text) in file.text.lines().map(str::trim).enumerate() {
        let error = |problem: &str| anyhow!("{}:{}: {problem}", file.path.display(), line + 1);
        if let Some(title) = text.strip_prefix("## ") {
            cases.push(Case {
                title: title.trim().to_owned(),
                line,
                settings: Vec::new(),
                given: Vec::new(),
                expected: Vec::new(),
            });
            open_table = None;
            continue;
        }
        let Some(case) = cases.last_mut() else { continue };
        let plain = text.replace('`', "");
        let (verb, rest) = plain
            .split_once(' ')
            .map_or((String::new(), ""), |(verb, rest)| (verb.to_lowercase(), rest.trim()));
        let name = rest.strip_suffix(':').filter(|name| !name.contains(' '));
        if let ("given" | "expect", Some(name)) = (verb.as_str(), name) {
            let tables = if verb == "expect" { &mut case.expected } else { &mut case.given };
            tables.push(Table { name: name.to_owned(), lines: line..line + 1, ..Table::default() });
            open_table = Some(verb == "expect");
        } else if let Some((name, value)) =
            rest.split_once('=').filter(|(name, _)| verb == "set" && !name.trim().contains(' '))
        {
            case.settings.push((name.trim().to_owned(), value.trim().trim_matches('"').to_owned()));
        } else if text.starts_with('|') {
            let table = open_table.and_then(|is_expected| {
                if is_expected { case.expected.last_mut() } else { case.given.last_mut() }
            });
            let table = table.ok_or_else(|| {
                error("a table needs a line like `Given logins:` or `Expect login_alerts:` before it")
            })?;
            table.add(cells(text), line).map_err(|problem| error(&problem))?;
        } else if !text.is_empty() {
            open_table = None;
        }
    }
    match cases.iter().find(|case| case.given.is_empty() || case.expected.is_empty()) {
        Some(case) => Err(anyhow!(
            "{}:{}: a test needs a `Given TABLE:` and an `Expect TABLE:`",
            file.path.display(),
            case.line + 1
        )),
        None => Ok(cases),
    }
}

impl Table {
    fn add(&mut self, cells: Vec<String>, line: usize) -> Result<(), String> {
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

fn cells(row: &str) -> Vec<String> {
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
