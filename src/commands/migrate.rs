//! `weir migrate`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use weir_connectors::clickhouse::{Done, quoted};
use weir_tools::migrate::{self, Step};

use crate::arguments::Overrides;

/// Create the topics and ClickHouse tables that pipelines need; safe to repeat
///
/// New topics get `topic_partitions` partitions and `topic_replicas` replicas.
/// The numbered files in sql/ run once each. A sink whose table is still missing then gets one, with a view, and a
/// table gets the columns that its sink has gained. The other files in sql/ run every time.
/// `clickhouse_retention_days` is applied to the pipelines' tables. Nothing is dropped or narrowed.
#[derive(clap::Args)]
pub struct Args {
    /// The pipelines [default: those in the project's pipelines/ folder]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Print the statements for ClickHouse, and change nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    overrides: Overrides,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut out = std::io::stdout();
        let mut has_changed = false;
        migrate::run(&self.overrides.open(&self.files)?, self.dry_run, &mut |step| {
            let change = match step {
                Step::CreatedTopic(topic) => format!("Created the topic {topic}"),
                Step::Changed { done, database } => {
                    format!("{} in the ClickHouse database {database}", describe(done))
                }
                Step::WouldSend { statements, database } => {
                    let statements = statements.iter().map(|statement| format!("\n{};\n", statement.trim()));
                    format!("-- For the ClickHouse database {database}\n{}", String::from_iter(statements))
                }
                Step::SetRetention { table, days: 0 } => format!("The table {table} now keeps rows for ever"),
                Step::SetRetention { table, days } => {
                    format!("The table {table} now keeps rows for {days} days")
                }
                Step::KeptOwnTtl { table } => {
                    note_own_ttl(table);
                    return Ok(());
                }
            };
            has_changed = true;
            Ok(writeln!(out, "{change}")?)
        })?;
        let ending = match (self.dry_run, has_changed) {
            (true, _) => "-- Nothing was changed.",
            (false, true) => "Done.",
            (false, false) => "Everything was already in place.",
        };
        Ok(writeln!(out, "{ending}")?)
    }
}

fn describe(done: &Done) -> String {
    match done {
        Done::RanScript(script) => format!("Ran sql/{script}"),
        Done::CreatedTable(table) => format!("Created the table {table}"),
        Done::CreatedView(view) => format!("Created the view {view}"),
        Done::AddedColumns { table, columns } => format!("Added {} to the table {table}", columns.join(", ")),
    }
}

fn note_own_ttl(table: &str) {
    eprintln!(
        "note: the table {table} keeps a TTL that Weir has no record of setting. To hand it to \
         clickhouse_retention_days, run ALTER TABLE {} REMOVE TTL and migrate again",
        quoted(table)
    );
}
