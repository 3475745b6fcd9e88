//! `weir list`.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use weir_connectors::format::defused_cell;
use weir_connectors::lists::{Action, Change, Edit};
use weir_tools::lists::ListTool;

use crate::arguments::{Overrides, time_ms};
use crate::output::columns::aligned;
use crate::output::logging::count;

const ENTRY: [&str; 5] = ["value", "expires_at", "note", "editor", "edited_at"];
const EDIT: [&str; 6] = ["edited_at", "action", "value", "expires_at", "note", "editor"];

/// Show and edit the allow and deny lists; needs ClickHouse, and for an edit Redis
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  weir list add blocked_networks 198.51.100.0/24 --for 7d --note "a proxy for hire"
  weir list import allowed_users testers.csv
  weir list export blocked_users > blocked.csv"#)]
pub struct Args {
    #[command(subcommand)]
    command: Command,

    /// Give a setting a value, over WEIR_<NAME> and weir.toml; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", global = true)]
    assignments: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the lists, or the entries of one
    Show { list: Option<String> },
    /// Put values on a list, or give them a new expiry and note
    Add {
        #[command(flatten)]
        entries: Entries,

        /// How long they stay, such as 12h or 30d [default: for ever]
        #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
        lifetime: Option<Duration>,

        /// When they expire
        #[arg(long, value_name = "TIME", value_parser = time_ms, conflicts_with = "lifetime")]
        until: Option<i64>,
    },
    /// Take values off a list
    Remove(Entries),
    /// Add the rows of a file with the column `value`, and perhaps `expires_at` and `note`
    Import {
        list: String,
        file: PathBuf,

        #[command(flatten)]
        editor: Editor,
    },
    /// Print a list's entries as CSV
    Export { list: String },
    /// Show who has changed a list, or one of its entries, newest first
    History { list: String, value: Option<String> },
}

#[derive(clap::Args)]
struct Entries {
    list: String,

    #[arg(required = true, value_name = "VALUE")]
    values: Vec<String>,

    /// Why
    #[arg(long, default_value = "")]
    note: String,

    #[command(flatten)]
    editor: Editor,
}

#[derive(clap::Args)]
struct Editor {
    /// The name for the history [default: the variable USER]
    #[arg(long, value_name = "NAME")]
    editor: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let tool = ListTool::new(&Overrides { assignments: self.assignments }.open(&[])?.settings)?;
        let text = match self.command {
            Command::Show { list: None } => overview(&tool)?,
            Command::Show { list: Some(list) } => aligned(&table(&ENTRY, &tool.entries(&list)?)),
            Command::History { list, value } => {
                aligned(&table(&EDIT, &tool.history(&list, value.as_deref())?))
            }
            Command::Export { list } => csv(&tool.entries(&list)?),
            Command::Import { list, file, editor } => {
                changed(tool.import(&list, &file, &editor.name()?)?, &list)
            }
            Command::Remove(entries) => entries.edit(&tool, Action::Remove, None)?,
            Command::Add { entries, lifetime, until } => {
                let after = |lifetime: Duration| {
                    chrono::Utc::now()
                        .timestamp_millis()
                        .saturating_add(lifetime.as_millis().try_into().unwrap_or(i64::MAX))
                };
                entries.edit(&tool, Action::Add, until.or(lifetime.map(after)))?
            }
        };
        Ok(write!(std::io::stdout(), "{text}")?)
    }
}

impl Entries {
    fn edit(self, tool: &ListTool, action: Action, expires_at_ms: Option<i64>) -> Result<String> {
        let change = |value| Change { action, value, expires_at_ms, note: self.note.clone() };
        let changes = self.values.iter().cloned().map(change).collect();
        Ok(changed(tool.edit(&self.list, changes, &self.editor.name()?)?, &self.list))
    }
}

impl Editor {
    fn name(&self) -> Result<String> {
        let name = self.editor.clone().or_else(|| std::env::var("USER").ok()).filter(|name| !name.is_empty());
        name.context("the history needs a name; pass --editor NAME")
    }
}

fn changed(entries: usize, list: &str) -> String {
    match entries {
        0 => format!("Nothing has changed: {list} was like that already.\n"),
        1 => format!("Changed 1 entry of {list}.\n"),
        _ => format!("Changed {} entries of {list}.\n", count(entries as u64)),
    }
}

fn overview(tool: &ListTool) -> Result<String> {
    let mut rows = vec![["list", "kind", "subject_type", "entries"].map(str::to_owned).into()];
    for (list, entries) in tool.all()? {
        let kind = if list.allows { "allow" } else { "deny" };
        rows.push(vec![list.name, kind.to_owned(), list.subject_type, count(entries as u64)]);
    }
    Ok(aligned(&rows))
}

/// With a header.
fn table(columns: &[&str], edits: &[Edit]) -> Vec<Vec<String>> {
    let cells = |edit: &Edit| {
        let row = edit.row();
        columns.iter().map(|&name| row[name].as_str().unwrap_or_default().to_owned()).collect()
    };
    [columns.iter().map(|&name| name.to_owned()).collect()]
        .into_iter()
        .chain(edits.iter().map(cells))
        .collect()
}

fn csv(entries: &[Edit]) -> String {
    let rows = table(&[&["list"], &ENTRY[..]].concat(), entries);
    let cell = |text: &String| if text.is_empty() { String::new() } else { defused_cell(text) };
    let lines = rows[1..].iter().map(|row| Vec::from_iter(row.iter().map(cell)).join(","));
    [rows[0].join(",")].into_iter().chain(lines).map(|line| line + "\r\n").collect()
}
