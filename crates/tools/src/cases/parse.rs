//! Reads a test file. Any line that is not a title, an instruction or a table is prose.

use anyhow::{Result, anyhow};
use weir_project::TextFile;

use super::table::{Table, cells};

pub struct Case {
    pub title: String,
    /// Counted from 0, like all lines here.
    pub line: usize,
    pub settings: Vec<Assignment>,
    pub given: Vec<Table>,
    pub expected: Vec<Table>,
}

pub struct Assignment {
    pub name: String,
    pub value: String,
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
        let (verb, rest) = plain.split_once(' ').unwrap_or_default();
        let verb = verb.to_lowercase();
        let rest = rest.trim();
        let name = rest.strip_suffix(':').filter(|name| !name.contains(' '));
        if let ("given" | "expect", Some(name)) = (verb.as_str(), name) {
            let tables = if verb == "expect" { &mut case.expected } else { &mut case.given };
            tables.push(Table { name: name.to_owned(), lines: line..line + 1, ..Table::default() });
            open_table = Some(verb == "expect");
        } else if verb == "set"
            && let Some((name, value)) = rest.split_once('=')
            && !name.trim().contains(' ')
        {
            case.settings.push(Assignment {
                name: name.trim().to_owned(),
                value: value.trim().trim_matches('"').to_owned(),
            });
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
