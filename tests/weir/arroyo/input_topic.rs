//! What the relay has handed to Arroyo.

use std::collections::BTreeMap;

use serde_json::Value;
use weir_connectors::kafka::{Cluster, Topics};

use super::{START_MS, inner_topic};
use crate::support::eventually;
use crate::support::services::Installation;

pub const SECOND_NS: i64 = 1_000_000_000;
pub const START_NS: i64 = START_MS * 1_000_000;

pub struct InputTopic {
    topics: Topics,
    name: String,
}

impl InputTopic {
    /// As `weir deploy` does.
    pub fn create(weir: &Installation) -> Self {
        let cluster = Cluster { brokers: weir.brokers.clone(), ..Cluster::default() };
        let topics = Topics::for_group(&cluster, "tests", "read_committed").unwrap();
        let name = weir.topic(&inner_topic(weir, "in.events."));
        topics.provide(&name, 4).unwrap();
        Self { topics, name }
    }

    pub fn partitions(&self) -> BTreeMap<i32, Vec<Value>> {
        let mut partitions = BTreeMap::<i32, Vec<Value>>::new();
        for (partition, extent) in self.topics.extents(&self.name).unwrap() {
            let records = partitions.entry(partition).or_default();
            let read = self.topics.read(&self.name, partition, extent, |batch| {
                records.extend(
                    batch.payloads().map(|(_, bytes)| serde_json::from_slice::<Value>(bytes).unwrap()),
                );
                Ok(true)
            });
            read.unwrap();
        }
        partitions
    }

    pub fn await_mark(&self, mark_ns: i64) -> BTreeMap<i32, Vec<Value>> {
        let is_there = |records: &Vec<Value>| records.last().is_some_and(|last| last["weir_mark"] == mark_ns);
        eventually("every partition's watermark", || {
            Some(self.partitions()).filter(|all| all.values().all(is_there))
        })
    }
}

pub fn of_kind(records: &[Value], kind: i64) -> impl Iterator<Item = &Value> {
    records.iter().filter(move |record| record["weir_kind"] == kind)
}
