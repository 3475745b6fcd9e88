//! One-off questions to a cluster: stretches of a partition, a group's offsets, working topics.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};
use weir_engine::{Fault, Origin, RawBatch};

use super::admin::{create_working_topic, topic_rules, widen_topic};
use super::client::{Cluster, Inspector, SLOW_REQUESTS, positions};
use super::options::{FirstOffset, SinkOptions, SourceOptions};
use super::rules::TopicRules;
use super::topic_sink::TopicSink;

const TIMEOUT: Duration = Duration::from_secs(30);
const RECORDS_PER_READ: usize = 8192;

/// The next offset to read, and what its reader has to know.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Commit {
    pub offset: i64,
    pub note: String,
}

pub struct Topics(Inspector);

impl Topics {
    /// Names no group, and so needs no permission for one. It cannot read records or commits.
    pub fn new(cluster: &Cluster) -> Result<Self, Fault> {
        Ok(Self(Inspector::new(cluster, &[SLOW_REQUESTS])?))
    }

    /// Under `read_committed`, a group's offsets are given only once its transactions have settled.
    pub fn for_group(cluster: &Cluster, group: &str, isolation: &str) -> Result<Self, Fault> {
        let settings = [
            ("group.id", group),
            ("isolation.level", isolation),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "error"),
            ("fetch.wait.max.ms", "10"),
            ("fetch.queue.backoff.ms", "20"),
            SLOW_REQUESTS,
        ];
        Ok(Self(Inspector::new(cluster, &settings)?))
    }

    /// None if there is no such topic.
    pub fn partitions(&self, topic: &str) -> Result<Option<Vec<i32>>, Fault> {
        self.0.first_contact(topic)
    }

    pub fn require(&self, topic: &str) -> Result<Vec<i32>, Fault> {
        self.0.require_topic(topic)
    }

    pub fn id(&self, topic: &str) -> Result<Option<String>, Fault> {
        self.0.topic_id(topic, TIMEOUT)
    }

    /// The offsets that each partition holds.
    pub fn extents(&self, topic: &str) -> Result<BTreeMap<i32, Range<i64>>, Fault> {
        let partitions = self.require(topic)?;
        let starts = self.0.offsets(topic, &partitions, Offset::Beginning, TIMEOUT)?;
        let ends = self.0.offsets(topic, &partitions, Offset::End, TIMEOUT)?;
        Ok(starts.into_iter().zip(ends.into_values()).map(|((id, start), end)| (id, start..end)).collect())
    }

    /// Where a new reader of `source` begins: at `since_ms` by the records' timestamps, or else
    /// where the table says.
    pub fn first_offsets(
        &self,
        source: &SourceOptions,
        since_ms: Option<i64>,
    ) -> Result<BTreeMap<i32, i64>, Fault> {
        let extents = self.extents(&source.topic)?;
        let partitions = Vec::from_iter(extents.keys().copied());
        let is_from_end = since_ms.is_some() || source.first_offset == FirstOffset::Latest;
        let found = match (since_ms, source.first_offset) {
            (Some(since_ms), _) => {
                self.0.offsets(&source.topic, &partitions, Offset::Offset(since_ms.max(0)), TIMEOUT)?
            }
            (None, FirstOffset::Group) => {
                let group = Self::for_group(&source.cluster, &source.group, "read_committed")?;
                let commits = group.commits(&source.topic, &partitions)?;
                commits.into_iter().map(|(partition, commit)| (partition, commit.offset)).collect()
            }
            (None, _) => BTreeMap::new(),
        };
        let first = extents.into_iter().map(|(id, extent)| {
            let otherwise = if is_from_end { extent.end } else { extent.start };
            (id, found.get(&id).copied().unwrap_or(otherwise))
        });
        Ok(first.collect())
    }

    /// Partitions without a commit are left out.
    pub fn commits(&self, topic: &str, partitions: &[i32]) -> Result<BTreeMap<i32, Commit>, Fault> {
        let asked = positions(topic, partitions.iter().map(|&partition| (partition, Offset::Invalid)));
        let commits = asked.and_then(|asked| {
            let mut commits = BTreeMap::new();
            for entry in self.0.consumer.committed_offsets(asked, TIMEOUT)?.elements() {
                entry.error()?;
                if let Offset::Offset(offset) = entry.offset() {
                    commits.insert(entry.partition(), Commit { offset, note: entry.metadata().to_owned() });
                }
            }
            Ok(commits)
        });
        commits.map_err(|error| self.0.fault(&format!("read a group's offsets in `{topic}`"), &error))
    }

    /// The group must have no members.
    pub fn set_offsets(&self, topic: &str, offsets: &BTreeMap<i32, i64>) -> Result<(), Fault> {
        let offsets = offsets.iter().map(|(&partition, &offset)| (partition, Offset::Offset(offset)));
        let set = positions(topic, offsets).and_then(|list| self.0.consumer.commit(&list, CommitMode::Sync));
        set.map_err(|error| self.0.fault(&format!("set a group's offsets in `{topic}`"), &error))
    }

    pub fn has_members(&self, group: &str) -> Result<bool, Fault> {
        let groups = self.0.consumer.fetch_group_list(Some(group), TIMEOUT);
        let groups = groups.map_err(|error| self.0.fault(&format!("look up the group `{group}`"), &error))?;
        Ok(groups.groups().iter().any(|group| !matches!(group.state(), "Empty" | "Dead")))
    }

    /// Hands the records at `offsets` to `take`, some thousands at a time, until it returns false.
    pub fn read(
        &self,
        topic: &str,
        partition: i32,
        offsets: Range<i64>,
        mut take: impl FnMut(RawBatch) -> Result<bool, Fault>,
    ) -> Result<(), Fault> {
        if offsets.is_empty() {
            return Ok(());
        }
        let consumer = &self.0.consumer;
        let fault = |error: &KafkaError| self.0.cluster.fault(&format!("read `{topic}`"), error);
        let start = positions(topic, [(partition, Offset::Offset(offsets.start))]);
        start.and_then(|start| consumer.assign(&start)).map_err(|error| fault(&error))?;
        let mut read = || {
            let mut batch = empty_batch(topic, partition);
            loop {
                let timed_out = || Err(KafkaError::MessageConsumption(Code::OperationTimedOut));
                let is_last = match consumer.poll(TIMEOUT).unwrap_or_else(timed_out) {
                    Ok(message) if message.offset() < offsets.end => {
                        append(&mut batch, &message);
                        message.offset() + 1 == offsets.end
                    }
                    Ok(_) | Err(KafkaError::PartitionEOF(_)) => true,
                    Err(error) => return Err(fault(&error)),
                };
                if is_last || batch.records.len() == RECORDS_PER_READ {
                    let full = std::mem::replace(&mut batch, empty_batch(topic, partition));
                    if !take(full)? || is_last {
                        return Ok(());
                    }
                }
            }
        };
        let outcome = read();
        consumer.unassign().map_err(|error| fault(&error))?;
        outcome
    }

    /// Creates or widens a topic between two stages.
    pub fn provide(&self, topic: &str, partitions: usize) -> Result<(), Fault> {
        let found = self.partitions(topic)?.map_or(0, |found| found.len());
        if found >= partitions {
            return Ok(());
        }
        if found == 0 {
            create_working_topic(&self.0, topic, partitions)?;
        } else {
            widen_topic(&self.0, topic, partitions)?;
        }
        // Brokers learn of a partition a moment after the controller has answered.
        let started = Instant::now();
        while !self.extents(topic).is_ok_and(|found| found.len() >= partitions) && started.elapsed() < TIMEOUT
        {
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    pub fn rules(&self, topic: &str) -> Result<TopicRules, Fault> {
        self.require(topic)?;
        Ok(topic_rules(&self.0.cluster, &[topic])?.pop().unwrap_or(TopicRules::ASSUMED))
    }

    pub fn sink(&self, sink: &SinkOptions) -> Result<TopicSink, Fault> {
        TopicSink::new(sink.clone(), self.rules(&sink.topic)?)
    }
}

pub(super) fn empty_batch(topic: &str, partition: i32) -> RawBatch {
    RawBatch::new(Origin::Topic(topic.into()), partition)
}

pub(super) fn append(batch: &mut RawBatch, message: &BorrowedMessage) {
    batch.push(message.offset(), message.timestamp().to_millis(), message.key(), message.payload());
}
