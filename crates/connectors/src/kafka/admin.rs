//! Creates topics, and reads their limits.

use std::time::{Duration, Instant};

use futures_executor::block_on;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::error::RDKafkaErrorCode as Code;
use weir_engine::Fault;

use super::client::{Cluster, Inspector, Listener};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Kafka's default for `max.message.bytes`.
const DEFAULT_MESSAGE_BYTES: usize = 1_048_588;

/// An empty topic. Offsets committed for it record which checkpoint each pipeline has delivered.
pub fn commit_topic(topic_prefix: &str) -> String {
    format!("{topic_prefix}weir_commits")
}

/// Takes each topic with its number of partitions, and returns those that it created.
pub fn create_missing_topics(cluster: &Cluster, topics: &[(String, i32)]) -> Result<Vec<String>, Fault> {
    let inspector = Inspector::new(cluster, &[])?;
    let mut missing = Vec::new();
    for (topic, partitions) in topics {
        if inspector.first_contact(topic)?.is_none() {
            // -1 is the broker's default replication factor.
            missing.push(NewTopic::new(topic, *partitions, TopicReplication::Fixed(-1)));
        }
    }
    if missing.is_empty() {
        return Ok(Vec::new());
    }
    let admin: AdminClient<Listener> = cluster.client(Listener::default(), &[])?;
    let options = AdminOptions::new().request_timeout(Some(TIMEOUT)).operation_timeout(Some(TIMEOUT));
    let mut created = Vec::new();
    for result in block_on(admin.create_topics(&missing, &options))
        .map_err(|error| inspector.fault("create topics", &error))?
    {
        match result {
            Ok(topic) => created.push(topic),
            Err((_, Code::TopicAlreadyExists)) => {}
            Err((topic, code)) => {
                return Err(Fault::Permanent(format!(
                    "Kafka at {} refused to create the topic `{topic}`: {code}",
                    cluster.brokers
                )));
            }
        }
    }
    // Brokers learn of a topic a moment after the controller has answered.
    let started = Instant::now();
    for topic in &missing {
        while inspector.first_contact(topic.name)?.is_none() && started.elapsed() < TIMEOUT {
            std::thread::sleep(Duration::from_millis(20));
        }
    }
    Ok(created)
}

pub(crate) fn require_topic(cluster: &Cluster, topic: &str) -> Result<(), Fault> {
    Inspector::new(cluster, &[])?.require_topic(topic).map(drop)
}

/// Each topic's `max.message.bytes`, or Kafka's default where this client may not read it.
pub(super) fn message_limits(cluster: &Cluster, topics: &[&str]) -> Result<Vec<usize>, Fault> {
    let admin: AdminClient<Listener> = cluster.client(Listener::default(), &[])?;
    let asked: Vec<ResourceSpecifier> = topics.iter().map(|topic| ResourceSpecifier::Topic(topic)).collect();
    let answers =
        block_on(admin.describe_configs(&asked, &AdminOptions::new().request_timeout(Some(TIMEOUT))));
    let answers = answers.map_err(|error| cluster.fault("read the topics' settings", &error))?;
    let limit = |answer: &rdkafka::admin::ConfigResourceResult| {
        answer.as_ref().ok()?.get("max.message.bytes")?.value.as_ref()?.parse().ok()
    };
    Ok(answers.iter().map(|answer| limit(answer).unwrap_or(DEFAULT_MESSAGE_BYTES)).collect())
}
