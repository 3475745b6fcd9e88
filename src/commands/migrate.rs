//! `weir migrate`.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use weir_connectors::clickhouse::quoted;
use weir_tools::migrate::{self, Step};

use crate::arguments::Overrides;

/// Create the topics and ClickHouse tables that pipelines need; safe to repeat
///
/// New topics get `topic_partitions` partitions and `topic_replicas` replicas.
/// The numbered files in sql/ run once each, and the
/// others every time. `clickhouse_retention_days` is applied to the pipelines' tables.
#[derive(clap::Args)]
pub struct Args {
    /// The pipelines [default: those in the project's pipelines/ folder]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    #[command(flatten)]
    overrides: Overrides,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut out = std::io::stdout();
        let mut has_changed = false;
        migrate::run(&self.overrides.open(&self.files)?, &mut |step| {
            let change = match step {
                Step::CreatedTopic(topic) => format!("Created the topic {topic}"),
                Step::RanScript { script, database } => {
                    format!("Ran sql/{script} in the ClickHouse database {database}")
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
        Ok(writeln!(out, "{}", if has_changed { "Done." } else { "Everything was already in place." })?)
    }
}

fn note_own_ttl(table: &str) {
    eprintln!(
        "note: the table {table} keeps a TTL that Weir has no record of setting. To hand it to \
         clickhouse_retention_days, run ALTER TABLE {} REMOVE TTL and migrate again",
        quoted(table)
    );
}
