//! `weir migrate`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail};
use weir_connectors::clickhouse::{self, Address, Retention, Script};
use weir_connectors::kafka::{self, Cluster};
use weir_connectors::{SinkSpec, SourceSpec};

use crate::project::{Planned, Project};
use crate::settings::Overrides;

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
        let project = Project::open(&self.files, &self.overrides)?;
        let pipelines = project.plan_all()?;
        let mut changes = 0;
        let mut report = |change: String| {
            changes += 1;
            writeln!(std::io::stdout(), "{change}")
        };
        create_topics(&project, &pipelines, &mut report)?;
        create_tables(&project, &pipelines, &mut report)?;
        Ok(writeln!(
            std::io::stdout(),
            "{}",
            if changes == 0 { "Everything was already in place." } else { "Done." }
        )?)
    }
}

fn create_topics(
    project: &Project,
    pipelines: &[Planned],
    report: &mut impl FnMut(String) -> std::io::Result<()>,
) -> Result<()> {
    let partitions: i32 = project.settings.whole_number("topic_partitions")?;
    if partitions == 0 {
        bail!("a topic needs at least one partition");
    }
    let commit_topic = kafka::commit_topic(&project.settings.text("topic_prefix")?);
    let mut wanted: Vec<(Cluster, BTreeMap<String, i32>)> = Vec::new();
    let mut want = |cluster: &Cluster, topic: &str, partitions| match wanted
        .iter_mut()
        .find(|(known, _)| known == cluster)
    {
        Some((_, topics)) => drop(topics.insert(topic.to_owned(), partitions)),
        None => wanted.push((cluster.clone(), BTreeMap::from([(topic.to_owned(), partitions)]))),
    };
    for planned in pipelines {
        planned
            .tables
            .sources
            .iter()
            .filter_map(SourceSpec::kafka)
            .for_each(|source| want(&source.cluster, &source.topic, partitions));
        for sink in planned.tables.kafka_sinks() {
            want(&sink.cluster, &sink.topic, partitions);
            want(&sink.cluster, &commit_topic, 1);
        }
    }
    for (cluster, topics) in wanted {
        for topic in kafka::create_missing_topics(&cluster, &Vec::from_iter(topics))? {
            report(format!("Created the topic {topic}"))?;
        }
    }
    Ok(())
}

fn create_tables(
    project: &Project,
    pipelines: &[Planned],
    report: &mut impl FnMut(String) -> std::io::Result<()>,
) -> Result<()> {
    let retention_days: u32 = project.settings.whole_number::<u16>("clickhouse_retention_days")?.into();
    let scripts = project.folder("sql", "sql")?.into_iter();
    let scripts: Vec<Script> = scripts
        .map(|file| Script {
            name: file.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            sql: file.text,
        })
        .collect();
    let mut databases: BTreeMap<(&str, &str), (&Address, Vec<&str>)> = BTreeMap::new();
    for sink in pipelines.iter().flat_map(|planned| &planned.tables.sinks) {
        if let SinkSpec::ClickHouse(sink) = sink {
            databases
                .entry((&sink.address.origin, &sink.address.database))
                .or_insert((&sink.address, Vec::new()))
                .1
                .push(&sink.target);
        }
    }
    for (address, tables) in databases.into_values() {
        for script in clickhouse::migrate(address, &scripts)? {
            report(format!("Ran sql/{script} in the ClickHouse database {}", address.database))?;
        }
        for table in tables {
            match clickhouse::set_retention(address, table, retention_days)? {
                Retention::Unchanged => {}
                Retention::Changed if retention_days == 0 => {
                    report(format!("The table {table} now keeps rows for ever"))?
                }
                Retention::Changed => {
                    report(format!("The table {table} now keeps rows for {retention_days} days"))?
                }
                Retention::UsersOwn => eprintln!(
                    "note: the table {table} keeps a TTL that Weir has no record of setting. To hand it to \
                     clickhouse_retention_days, run ALTER TABLE {} REMOVE TTL and migrate again",
                    clickhouse::quoted(table)
                ),
            }
        }
    }
    Ok(())
}
