//! Creates topics, and reads their rules.

use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{
    AdminClient, AdminOptions, ConfigResourceResult, NewPartitions, NewTopic, ResourceSpecifier,
    TopicReplication, TopicResult,
};
use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use weir_engine::Fault;

use super::client::{Client, Cluster, Inspector, Listener, SLOW_REQUESTS};
use super::failover::keep_asking;
use super::rules::TopicRules;

const TIMEOUT: Duration = Duration::from_secs(30);
const LEDGER_TOPIC: &str = "weir_ledger";
/// Only closed segments are compacted. Hosted clusters refuse much smaller ones.
const LEDGER_SETTINGS: [(&str, &str); 2] = [("cleanup.policy", "compact"), ("segment.bytes", "52428800")];
const MAX_DEFAULT_REPLICAS: i32 = 3;
/// For `max.message.bytes`, largest first. Hosted clusters refuse the larger ones.
const WORKING_MESSAGE_BYTES: [&str; 4] = ["67108864", "8388608", "2097152", "1048576"];

type Admin = Client<AdminClient<Listener>>;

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
    let admin = admin(cluster, first)?;
    let replicas = replicas(&inspector, &admin, first)?;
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
    let results = change(&inspector, || block_on(admin.create_topics(&missing, &options())))?;
    let created = created(&inspector, results)?;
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
    let admin = admin(&inspector.cluster, topic)?;
    let replicas = replicas(inspector, &admin, topic)?;
    let mut results = Vec::new();
    for bytes in WORKING_MESSAGE_BYTES {
        let new = NewTopic::new(topic, partitions as i32, TopicReplication::Fixed(replicas))
            .set("message.timestamp.type", "LogAppendTime")
            .set("cleanup.policy", "delete")
            .set("max.message.bytes", bytes);
        results = change(inspector, || block_on(admin.create_topics([&new], &options())))?;
        if !matches!(results[..], [Err((_, Code::PolicyViolation | Code::InvalidConfig))]) {
            break;
        }
    }
    created(inspector, results).map(drop)
}

pub(super) fn widen_topic(inspector: &Inspector, topic: &str, partitions: usize) -> Result<(), Fault> {
    let admin = admin(&inspector.cluster, topic)?;
    let wider = NewPartitions::new(topic, partitions);
    let results = change(inspector, || block_on(admin.create_partitions([&wider], &options())))?;
    created(inspector, results).map(drop)
}

pub(crate) fn require_topic(cluster: &Cluster, topic: &str) -> Result<(), Fault> {
    Inspector::new(cluster, &[])?.require_topic(topic).map(drop)
}

pub(super) fn topic_rules(cluster: &Cluster, topics: &[&str]) -> Result<Vec<TopicRules>, Fault> {
    let answers = settings_of(cluster, &cluster.client(Listener::default(), &[])?, topics)?;
    Ok(answers.iter().map(|answer| TopicRules::read(answer.as_ref().ok())).collect())
}

/// Any broker may be named as the one to ask, a frozen one too. Each fresh look at the cluster names another.
fn settings_of(
    cluster: &Cluster,
    admin: &Admin,
    topics: &[&str],
) -> Result<Vec<ConfigResourceResult>, Fault> {
    let Some(&first) = topics.first() else { return Ok(Vec::new()) };
    let asked: Vec<ResourceSpecifier> = topics.iter().map(|topic| ResourceSpecifier::Topic(topic)).collect();
    keep_asking(TIMEOUT, |timeout| {
        let options = AdminOptions::new().request_timeout(Some(timeout));
        let looked = admin.inner().fetch_metadata(Some(first), timeout);
        let answers = looked.and_then(|_| block_on(admin.describe_configs(&asked, &options)));
        answers.map_err(|error| cluster.fault("read the topics' settings", &error))
    })
}

/// For a new `topic`. The broker's own default is one replica, however many brokers there are.
fn replicas(inspector: &Inspector, admin: &Admin, topic: &str) -> Result<i32, Fault> {
    if let Some(replicas) = inspector.cluster.topic_replicas {
        return Ok(replicas.into());
    }
    let metadata = inspector.consumer.fetch_metadata(Some(topic), TIMEOUT);
    let metadata = metadata.map_err(|error| inspector.fault("count the brokers", &error))?;
    let running = (metadata.brokers().len() as i32).clamp(1, MAX_DEFAULT_REPLICAS);
    // A broker that is down is not listed, but can be given a replica.
    for replicas in (running + 1..=MAX_DEFAULT_REPLICAS).rev() {
        let trial = NewTopic::new(topic, 1, TopicReplication::Fixed(replicas));
        let trial_only = options().validate_only(true);
        if let [Ok(_)] = change(inspector, || block_on(admin.create_topics([&trial], &trial_only)))?[..] {
            return Ok(replicas);
        }
    }
    Ok(running)
}

/// Sends a `request` for the controller until that answers. Each broker passes its first one on to the
/// controller that it knew, and waits 30 s if that has frozen since.
fn change(
    inspector: &Inspector,
    request: impl Fn() -> Result<Vec<TopicResult>, KafkaError>,
) -> Result<Vec<TopicResult>, Fault> {
    let is_unanswered =
        |result: &TopicResult| matches!(result, Err((_, Code::RequestTimedOut | Code::NotController)));
    keep_asking(3 * TIMEOUT, |_| match request() {
        Ok(results) if !results.iter().any(is_unanswered) => Ok(results),
        Ok(_) => Err(inspector.fault("create topics", &KafkaError::AdminOp(Code::RequestTimedOut))),
        Err(error) => Err(inspector.fault("create topics", &error)),
    })
}

/// The names of the topics that did not exist before.
fn created(inspector: &Inspector, results: Vec<TopicResult>) -> Result<Vec<String>, Fault> {
    let mut created = Vec::new();
    for result in results {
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

/// A client whose broker has just answered a question about `topic`, which need not exist.
fn admin(cluster: &Cluster, topic: &str) -> Result<Admin, Fault> {
    let admin = cluster.client(Listener::default(), &[SLOW_REQUESTS])?;
    settings_of(cluster, &admin, &[topic])?;
    Ok(admin)
}

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT))
}
