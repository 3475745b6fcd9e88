//! Three brokers for one test alone, and who among them does what.

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::metadata::Metadata;
use serde_json::Value;

use super::eventually;
use super::services::{OwnServices, TIMEOUT};

pub struct KafkaCluster {
    pub services: OwnServices,
}

/// Of one partition.
pub struct Replicas {
    pub leader: i32,
    pub all: Vec<i32>,
}

impl KafkaCluster {
    /// Starts the `others` too.
    pub fn up(others: &[&str]) -> Self {
        Self { services: OwnServices::up(&[&["kafka-cluster"], others].concat()) }
    }

    /// For `Installation::on`.
    pub fn variable(&self, name: &str) -> String {
        self.services.variable(if name == "WEIR_KAFKA_BROKERS" { "WEIR_TEST_KAFKA_CLUSTER" } else { name })
    }

    /// Has `scripts/services` freeze, thaw, stop, kill or start one of the brokers 1 to 3.
    pub fn tell(&self, command: &str, broker: i32) {
        self.services.script(&[command, "kafka-cluster", &format!("broker-{broker}")]);
    }

    /// For the test's own clients, which must find a new leader no later than Weir does.
    pub fn impatient_client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config
            .set("bootstrap.servers", self.variable("WEIR_KAFKA_BROKERS"))
            .set("enable.sparse.connections", "false")
            .set("socket.timeout.ms", "2000")
            .set("topic.metadata.refresh.interval.ms", "200")
            .set("metadata.max.age.ms", "60000")
            .set("retry.backoff.max.ms", "200")
            .set("reconnect.backoff.max.ms", "500");
        config
    }

    fn metadata(&self) -> Metadata {
        let client: BaseConsumer = self.impatient_client().create().unwrap();
        eventually("an answer from Kafka", || client.fetch_metadata(None, TIMEOUT).ok())
    }

    /// Of the topic's first partition.
    pub fn replicas(&self, topic: &str) -> Replicas {
        let metadata = self.metadata();
        let first = &metadata.topics().iter().find(|found| found.name() == topic).unwrap().partitions()[0];
        Replicas { leader: first.leader(), all: first.replicas().to_vec() }
    }

    /// Clients are never told which node this is, but each node notes it.
    pub fn controller(&self) -> i32 {
        let note = |node: i32| {
            let path = format!("kafka-cluster/data-{node}/__cluster_metadata-0/quorum-state");
            serde_json::from_slice::<Value>(&std::fs::read(self.services.path(&path)).ok()?).ok()
        };
        eventually("an elected controller", || {
            let newest = (1..=3).filter_map(note).max_by_key(|note| note["leaderEpoch"].as_i64())?;
            newest["leaderId"].as_i64().filter(|&id| id > 0).map(|id| id as i32)
        })
    }

    pub fn await_all_in_sync(&self) {
        eventually("every replica to be in sync", || {
            let metadata = self.metadata();
            let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            partitions.all(|partition| partition.isr().len() == partition.replicas().len()).then_some(())
        });
    }
}
