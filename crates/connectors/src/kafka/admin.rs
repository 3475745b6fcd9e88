//! Creates topics, and reads their rules.

use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication, TopicResult,
};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use weir_engine::Fault;

use super::client::{Client, Cluster, Inspector, Listener};
use super::rules::TopicRules;

const TIMEOUT: Duration = Duration::from_secs(30);
const LEDGER_TOPIC: &str = "weir_ledger";
/// Only closed segments are compacted. Hosted clusters refuse much smaller ones.
const LEDGER_SETTINGS: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("segment.bytes", "52428800")];
const MAX_DEFAULT_REPLICAS: usize = 3;
/// For `max.message.bytes`, largest first. Hosted clusters refuse the larger ones.
const WORKING_MESSAGE_BYTES: [&str; 4] = ["67108864", "8388608", "2097152", "1048576"];

/// An empty topic. Offsets committed for it record which checkpoint each pipeline has delivered.
pub fn commit_topic(topic_prefix: &str) -> String {
    format!("{topic_prefix}weir_commits")
}

/// A compacted topic, with each pipeline's record of what it takes to rebuild its state.
pub fn ledger_topic(topic_prefix: &str) -> String {
    format!("{topic_prefix}{LEDGER_TOPIC}")
}

/// Takes each topic with its number of partitions, and returns those that it created.
pub fn create_missing_topics(cluster: &Cluster, topics: &[(String, i32)]) -> Result<Vec<String>, Fault> {
    let inspector = Inspector::new(cluster, &[])?;
    let mut missing = Vec::new();
    for (topic, partitions) in topics {
        if inspector.first_contact(topic)?.is_none() {
            missing.push((topic, *partitions));
        }
    }
    let Some((first, _)) = missing.first() else { return Ok(Vec::new()) };
    let replicas = replicas(&inspector, first)?;
    let missing: Vec<NewTopic> = missing
        .into_iter()
        .map(|(topic, partitions)| NewTopic::new(topic, partitions, TopicReplication::Fixed(replicas)))
        .map(|new| {
            if new.name.ends_with(LEDGER_TOPIC) {
                NewTopic { config: LEDGER_SETTINGS.to_vec(), ..new }
            } else {
                new
            }
        })
        .collect();
    let created = created(&inspector, block_on(admin(cluster)?.create_topics(&missing, &options())))?;
    // Brokers learn of a topic a moment after the controller has answered.
    let started = Instant::now();
    for topic in &missing {
        while inspector.first_contact(topic.name)?.is_none() && started.elapsed() < TIMEOUT {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
    Ok(created)
}

/// A topic between two stages, for records as large as the cluster allows. The broker stamps them,
/// since retention would soon delete those that carry the event times of a backfill.
pub(super) fn create_working_topic(
    inspector: &Inspector,
    topic: &str,
    partitions: usize,
) -> Result<(), Fault> {
    let (admin, replicas) = (admin(&inspector.cluster)?, replicas(inspector, topic)?);
    let mut results = Ok(Vec::new());
    for bytes in WORKING_MESSAGE_BYTES {
        let new = NewTopic::new(topic, partitions as i32, TopicReplication::Fixed(replicas))
            .set("message.timestamp.type", "LogAppendTime")
            .set("cleanup.policy", "delete")
            .set("max.message.bytes", bytes);
        results = block_on(admin.create_topics([&new], &options()));
        if !matches!(results.as_deref(), Ok([Err((_, Code::PolicyViolation | Code::InvalidConfig))])) {
            break;
        }
    }
    created(inspector, results).map(drop)
}

pub(super) fn widen_topic(inspector: &Inspector, topic: &str, partitions: usize) -> Result<(), Fault> {
    let admin = admin(&inspector.cluster)?;
    let results = block_on(admin.create_partitions([&NewPartitions::new(topic, partitions)], &options()));
    created(inspector, results).map(drop)
}

pub(crate) fn require_topic(cluster: &Cluster, topic: &str) -> Result<(), Fault> {
    Inspector::new(cluster, &[])?.require_topic(topic).map(drop)
}

pub(super) fn topic_rules(cluster: &Cluster, topics: &[&str]) -> Result<Vec<TopicRules>, Fault> {
    let asked: Vec<ResourceSpecifier> = topics.iter().map(|topic| ResourceSpecifier::Topic(topic)).collect();
    let answers = block_on(admin(cluster)?.describe_configs(&asked, &options()));
    let answers = answers.map_err(|error| cluster.fault("read the topics' settings", &error))?;
    Ok(answers.iter().map(|answer| TopicRules::read(answer.as_ref().ok())).collect())
}

/// For a new `topic`. The broker's own default is one replica, however many brokers there are.
fn replicas(inspector: &Inspector, topic: &str) -> Result<i32, Fault> {
    if let Some(replicas) = inspector.cluster.topic_replicas {
        return Ok(replicas.into());
    }
    let metadata = inspector.consumer.fetch_metadata(Some(topic), TIMEOUT);
    let metadata = metadata.map_err(|error| inspector.fault("count the brokers", &error))?;
    Ok(metadata.brokers().len().clamp(1, MAX_DEFAULT_REPLICAS) as i32)
}

/// The names of the topics that did not exist before.
fn created(
    inspector: &Inspector,
    results: Result<Vec<TopicResult>, KafkaError>,
) -> Result<Vec<String>, Fault> {
    let mut created = Vec::new();
    for result in results.map_err(|error| inspector.fault("create topics", &error))? {
        match result {
            Ok(topic) => created.push(topic),
            Err((_, Code::TopicAlreadyExists)) => {}
            Err((topic, code)) => {
                let advice = match code {
                    Code::InvalidReplicationFactor => ". Check the setting topic_replicas",
                    _ => "",
                };
                return Err(Fault::Permanent(format!(
                    "Kafka at {} refused to create the topic `{topic}`: {code}{advice}",
                    inspector.cluster.brokers
                )));
            }
        }
    }
    Ok(created)
}

fn admin(cluster: &Cluster) -> Result<Client<AdminClient<Listener>>, Fault> {
    cluster.client(Listener::default(), &[])
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT))
}
