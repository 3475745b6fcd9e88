//! Creates the topics and ClickHouse tables that pipelines need. It is safe to repeat.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use weir_connectors::clickhouse::{
    self, Address, DECISIONS_TABLE, Definition, Done, Migration, Retention, Schema, Script,
};
use weir_connectors::kafka::{self, Cluster};
use weir_connectors::{SinkSpec, SourceSpec};
use weir_project::{Planned, Project};

/// Reported as it happens, so that a later failure does not hide it.
pub enum Step<'a> {
    CreatedTopic(&'a str),
    Changed {
        done: &'a Done,
        database: &'a str,
    },
    /// In a dry run, in place of those that change something.
    WouldSend {
        statements: &'a [String],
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

/// A dry run changes nothing, and leaves Kafka alone.
pub fn run(project: &Project, is_dry: bool, report: &mut Report) -> Result<()> {
    let pipelines = project.plan_all()?;
    if !is_dry {
        create_topics(project, &pipelines, report)?;
    }
    create_tables(project, &pipelines, is_dry, report)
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

struct Database {
    address: Address,
    sinks: Vec<Definition>,
    /// Whether `weir serve` reads and writes it.
    is_served: bool,
}

fn create_tables(project: &Project, pipelines: &[Planned], is_dry: bool, report: &mut Report) -> Result<()> {
    let days: u32 = project.settings.whole_number::<u16>("clickhouse_retention_days")?.into();
    let cluster = Some(project.settings.text("clickhouse_cluster")?).filter(|name| !name.is_empty());
    let mut scripts = Vec::new();
    for file in project.folder("sql", "sql")? {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        scripts.push(Script { name, sql: file.text });
    }
    for Database { address, sinks, is_served } in databases(project, pipelines)? {
        let (schema, database) =
            (Schema::open(&address, cluster.as_deref(), is_dry)?, address.database.as_str());
        let mut changes = Vec::new();
        let outcome =
            Migration::new(&schema, &mut |done| changes.push(done))?.run(&scripts, &sinks, is_served);
        for done in changes.iter().filter(|_| !is_dry) {
            report(Step::Changed { done, database })?;
        }
        outcome?;
        for table in sinks.iter().map(|sink| sink.table.as_str()).chain(is_served.then_some(DECISIONS_TABLE))
        {
            match clickhouse::set_retention(&schema, table, days)? {
                Retention::Changed if !is_dry => report(Step::SetRetention { table, days })?,
                Retention::UsersOwn => report(Step::KeptOwnTtl { table })?,
                Retention::Changed | Retention::Unchanged => {}
            }
        }
        if is_dry {
            report(Step::WouldSend { statements: &schema.withheld(), database })?;
        }
    }
    Ok(())
}

/// Those that the pipelines write to and, for checks and lists, the server's.
fn databases(project: &Project, pipelines: &[Planned]) -> Result<Vec<Database>> {
    let place = |address: &Address| (address.origin.clone(), address.database.clone());
    let served = Address::parse(&project.settings.text("clickhouse_url")?).ok();
    let empty = |address: &Address| Database {
        address: address.clone(),
        sinks: Vec::new(),
        is_served: served.as_ref().map(place) == Some(place(address)),
    };
    let mut databases = BTreeMap::new();
    for (spec, sink) in
        pipelines.iter().flat_map(|planned| planned.tables.sinks.iter().zip(&planned.pipeline.sinks))
    {
        if let SinkSpec::ClickHouse(options) = spec {
            let database =
                databases.entry(place(&options.address)).or_insert_with(|| empty(&options.address));
            database.sinks.push(Definition::of(&options.target, sink));
        }
    }
    if let Some(address) = served.as_ref().filter(|_| {
        !project.checks.is_empty() || pipelines.iter().any(|planned| planned.language.lists.are_called())
    }) {
        databases.entry(place(address)).or_insert_with(|| empty(address));
    }
    Ok(databases.into_values().collect())
}
