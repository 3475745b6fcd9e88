//! A member of a consumer group, which commits its offsets and its writes in one transaction.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use datafusion::arrow::record_batch::RecordBatch;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, ConsumerGroupMetadata};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, Producer};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Message, Offset, TopicPartitionList};
use weir_engine::{Fault, RawBatch};

use super::client::{Client, Cluster, SLOW_REQUESTS, positions};
use super::loader::Loader;
use super::topic_sink::TopicSink;
use super::topics::{Commit, append, empty_batch};

const TIMEOUT: Duration = Duration::from_secs(10);
const WAIT: Duration = Duration::from_millis(50);
const MAX_POLLED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Polled {
    pub batches: BTreeMap<i32, RawBatch>,
    /// For each partition that was heard from, whether it is now read to its end.
    pub at_end: BTreeMap<i32, bool>,
}

pub struct Member {
    cluster: Cluster,
    topic: String,
    consumer: Client<BaseConsumer<Membership>>,
    /// Another process never shares it: the group's generation is what fences a former owner.
    transactional_id: String,
    /// Dropped at any failure, since starting anew aborts the open transaction.
    loader: Option<Loader>,
}

pub struct Transaction<'a>(&'a Loader);

#[derive(Default)]
struct Membership(Mutex<Share>);

#[derive(Default)]
struct Share {
    partitions: Vec<i32>,
    generation: Option<Arc<ConsumerGroupMetadata>>,
    has_changed: bool,
}

impl Membership {
    fn share(&self) -> MutexGuard<'_, Share> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ClientContext for Membership {
    fn log(&self, _level: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(facility, message, "librdkafka");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        tracing::debug!(%error, reason, "librdkafka");
    }
}

impl ConsumerContext for Membership {
    /// Fetches nothing yet: the owner first settles what the last one left, then calls `read_from`.
    fn rebalance(&self, consumer: &BaseConsumer<Self>, event: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let mut share = Share { has_changed: true, ..Share::default() };
        let outcome = if event == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS {
            share.partitions = list.elements().iter().map(|entry| entry.partition()).collect();
            share.generation = consumer.group_metadata().map(Arc::new);
            consumer.assign(&TopicPartitionList::new())
        } else {
            consumer.unassign()
        };
        if let Err(error) = outcome {
            tracing::debug!(%error, "cannot acknowledge a rebalance");
        }
        *self.share() = share;
    }
}

impl Member {
    pub fn join(cluster: &Cluster, topic: &str, group: &str, isolation: &str) -> Result<Self, Fault> {
        let settings = [
            ("group.id", group),
            ("isolation.level", isolation),
            ("enable.auto.commit", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "error"),
            ("partition.assignment.strategy", "range"),
            ("session.timeout.ms", "10000"),
            ("heartbeat.interval.ms", "1000"),
            ("topic.metadata.refresh.interval.ms", "10000"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "20"),
            ("queued.max.messages.kbytes", "16384"),
            SLOW_REQUESTS,
        ];
        let mut own = cluster.clone();
        // `Membership` knows only the protocol in which every member gives up everything.
        own.properties.retain(|name, _| name != "partition.assignment.strategy" && name != "group.protocol");
        let consumer: Client<BaseConsumer<Membership>> = own.client(Membership::default(), &settings)?;
        consumer.subscribe(&[topic]).map_err(|error| cluster.fault("join a consumer group", &error))?;
        let transactional_id = format!("{group}-{:016x}", RandomState::new().hash_one(group));
        Ok(Self { cluster: own, topic: topic.to_owned(), consumer, transactional_id, loader: None })
    }

    /// Whether the group has been rebalanced since `partitions` was called.
    pub fn has_changed(&self) -> bool {
        self.consumer.context().share().has_changed
    }

    pub fn partitions(&mut self) -> Result<Vec<i32>, Fault> {
        if self.loader.is_none() {
            let settings = [
                ("transactional.id", self.transactional_id.as_str()),
                // What a killed process has left open holds up its readers for this long.
                ("transaction.timeout.ms", "15000"),
                ("message.timeout.ms", "10000"),
                // One record may have 64 MiB.
                ("socket.timeout.ms", "10000"),
                ("message.max.bytes", "100000000"),
                ("linger.ms", "2"),
                ("retry.backoff.ms", "10"),
            ];
            let loader = Loader::new(&self.cluster, &settings)?;
            let started = loader.producer.init_transactions(TIMEOUT);
            started.map_err(|error| loader.fault("start a transactional producer", &error))?;
            self.loader = Some(loader);
        }
        let mut share = self.consumer.context().share();
        share.has_changed = false;
        Ok(share.partitions.clone())
    }

    pub fn read_from(&self, offsets: &BTreeMap<i32, i64>) -> Result<(), Fault> {
        let offsets = offsets.iter().map(|(&partition, &offset)| (partition, Offset::Offset(offset)));
        let assigned = positions(&self.topic, offsets).and_then(|list| self.consumer.assign(&list));
        assigned.map_err(|error| self.cluster.fault(&format!("read `{}`", self.topic), &error))
    }

    /// Gathers records for `linger` from the first one on, and drops them if the group changes.
    pub fn poll(&self, linger: Duration, max_records: usize) -> Result<Polled, Fault> {
        let (mut polled, mut records, mut bytes) = (Polled::default(), 0, 0);
        let mut until = Instant::now() + WAIT;
        while records < max_records && bytes < MAX_POLLED_BYTES {
            let Some(left) = until.checked_duration_since(Instant::now()) else { break };
            match self.consumer.poll(left) {
                Some(Ok(message)) => {
                    if records == 0 {
                        until = Instant::now() + linger;
                    }
                    let partition = message.partition();
                    let batch = polled.batches.entry(partition);
                    append(batch.or_insert_with(|| empty_batch(&self.topic, partition)), &message);
                    polled.at_end.insert(partition, false);
                    (records, bytes) = (records + 1, bytes + message.payload_len());
                }
                Some(Err(KafkaError::PartitionEOF(partition))) => drop(polled.at_end.insert(partition, true)),
                Some(Err(error)) => {
                    return Err(self.cluster.fault(&format!("read `{}`", self.topic), &error));
                }
                None if self.has_changed() => return Ok(Polled::default()),
                None => {}
            }
        }
        Ok(polled)
    }

    /// Fails if the partitions have gone to another member. After a failure, call `partitions`.
    pub fn commit(
        &mut self,
        commits: &BTreeMap<i32, Commit>,
        write: impl FnOnce(&Transaction) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let share = self.consumer.context().share();
        let (Some(loader), Some(generation)) = (self.loader.take(), &share.generation) else {
            return Err(Fault::Transient(format!("the readers of `{}` are regrouping", self.topic)));
        };
        let producer = &loader.producer;
        let fault = |doing: &str, error: KafkaError| match error.rdkafka_error_code() {
            Some(Code::Fenced | Code::ProducerFenced) => {
                Fault::Transient("a transaction timed out".to_owned())
            }
            _ => loader.fault(doing, &error),
        };
        let offsets = commits.iter().map(|(&partition, commit)| (partition, Offset::Offset(commit.offset)));
        let transact = || {
            producer.begin_transaction().map_err(|error| fault("begin a transaction", error))?;
            write(&Transaction(&loader))?;
            let sent = positions(&self.topic, offsets).and_then(|list| {
                for (mut entry, commit) in list.elements().into_iter().zip(commits.values()) {
                    entry.set_metadata(&commit.note);
                }
                loader.send_offsets(list, generation, TIMEOUT)
            });
            loader.flush()?;
            sent.and_then(|()| producer.commit_transaction(TIMEOUT))
                .map_err(|error| fault("commit a transaction", error))
        };
        match (transact(), producer.client().fatal_error()) {
            // Only the broker, timing it out, can fence an id that no one else has.
            (Err(_), Some((Code::Fenced | Code::ProducerFenced, cause))) => Err(Fault::Transient(cause)),
            (Err(fault), _) => Err(fault),
            (Ok(()), _) => {
                self.loader = Some(loader);
                Ok(())
            }
        }
    }
}

impl Transaction<'_> {
    pub fn send(&self, topic: &str, partition: i32, payload: &[u8]) -> Result<(), Fault> {
        self.0.push(BaseRecord::to(topic).partition(partition).payload(payload))
    }

    /// Writes the records that the embedded engine would.
    pub fn send_rows(&self, sink: &TopicSink, rows: &RecordBatch) -> Result<(), Fault> {
        sink.send(self.0, rows)
    }
}
