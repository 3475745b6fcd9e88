//! Creates the topics and ClickHouse tables that pipelines need. It is safe to repeat.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use weir_connectors::clickhouse::{self, Address, Retention, Schema, Script};
use weir_connectors::kafka::{self, Cluster};
use weir_connectors::{SinkSpec, SourceSpec};
use weir_project::{Planned, Project};

/// Reported as it happens, so that a later failure does not hide it.
pub enum Step<'a> {
    CreatedTopic(&'a str),
    RanScript {
        script: &'a str,
        database: &'a str,
    },
    /// Zero days is for ever.
    SetRetention {
        table: &'a str,
        days: u32,
    },
    /// The table has a TTL that Weir did not set, and keeps it.
    KeptOwnTtl {
        table: &'a str,
    },
}

type Report<'a> = dyn FnMut(Step) -> Result<()> + 'a;

pub fn run(project: &Project, report: &mut Report) -> Result<()> {
    let pipelines = project.plan_all()?;
    create_topics(project, &pipelines, report)?;
    create_tables(project, &pipelines, report)
}

struct ClusterTopics {
    cluster: Cluster,
    /// By topic.
    partitions: BTreeMap<String, i32>,
}

fn create_topics(project: &Project, pipelines: &[Planned], report: &mut Report) -> Result<()> {
    let partitions: i32 = project.settings.whole_number("topic_partitions")?;
    if partitions == 0 {
        bail!("a topic needs at least one partition");
    }
    let prefix = project.settings.text("topic_prefix")?;
    let (commit_topic, ledger_topic) = (kafka::commit_topic(&prefix), kafka::ledger_topic(&prefix));
    let mut wanted = Vec::new();
    for planned in pipelines {
        for source in planned.tables.sources.iter().filter_map(SourceSpec::kafka) {
            add_topic(&mut wanted, &source.cluster, &source.topic, partitions);
        }
        if let Some(first) = planned.tables.sources.iter().find_map(SourceSpec::kafka) {
            add_topic(&mut wanted, &first.cluster, &ledger_topic, 1);
        }
        for sink in planned.tables.kafka_sinks() {
            add_topic(&mut wanted, &sink.cluster, &sink.topic, partitions);
            add_topic(&mut wanted, &sink.cluster, &commit_topic, 1);
        }
    }
    for ClusterTopics { cluster, partitions } in wanted {
        for topic in kafka::create_missing_topics(&cluster, &Vec::from_iter(partitions))? {
            report(Step::CreatedTopic(&topic))?;
        }
    }
    Ok(())
}

fn add_topic(wanted: &mut Vec<ClusterTopics>, cluster: &Cluster, topic: &str, partitions: i32) {
    if let Some(known) = wanted.iter_mut().find(|known| known.cluster == *cluster) {
        known.partitions.insert(topic.to_owned(), partitions);
    } else {
        let partitions = BTreeMap::from([(topic.to_owned(), partitions)]);
        wanted.push(ClusterTopics { cluster: cluster.clone(), partitions });
    }
}

struct Database<'a> {
    address: &'a Address,
    tables: Vec<&'a str>,
}

fn create_tables(project: &Project, pipelines: &[Planned], report: &mut Report) -> Result<()> {
    let days: u32 = project.settings.whole_number::<u16>("clickhouse_retention_days")?.into();
    let cluster = Some(project.settings.text("clickhouse_cluster")?).filter(|name| !name.is_empty());
    let mut scripts = Vec::new();
    for file in project.folder("sql", "sql")? {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        scripts.push(Script { name, sql: file.text });
    }
    for Database { address, tables } in databases(pipelines) {
        let schema = Schema::open(address, cluster.as_deref())?;
        for script in clickhouse::migrate(&schema, &scripts)? {
            report(Step::RanScript { script: &script, database: &address.database })?;
        }
        for table in tables {
            match clickhouse::set_retention(&schema, table, days)? {
                Retention::Unchanged => {}
                Retention::Changed => report(Step::SetRetention { table, days })?,
                Retention::UsersOwn => report(Step::KeptOwnTtl { table })?,
            }
        }
    }
    Ok(())
}

fn databases(pipelines: &[Planned]) -> Vec<Database<'_>> {
    let mut databases = BTreeMap::new();
    for sink in pipelines.iter().flat_map(|planned| &planned.tables.sinks) {
        if let SinkSpec::ClickHouse(sink) = sink {
            let address = &sink.address;
            let database = databases.entry((&address.origin, &address.database));
            database.or_insert(Database { address, tables: Vec::new() }).tables.push(&sink.target);
        }
    }
    databases.into_values().collect()
}
