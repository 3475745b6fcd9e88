//! Adds a group's offsets to a transaction, within a time limit.
//!
//! librdkafka 2.16 takes a timeout for this but does not keep to it. If the group's coordinator leaves the
//! cluster at the wrong moment, the call waits until some other connection happens to open or close.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use rdkafka::TopicPartitionList;
use rdkafka::consumer::ConsumerGroupMetadata;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer;

use super::loader::Loader;

const LOOK_INTERVAL: Duration = Duration::from_millis(400);
/// By then a call that is not stuck has found the successor.
const AFTER_DEPARTURE: Duration = Duration::from_millis(1500);

impl Loader {
    /// After a failure the call may still be running, so the transaction must be given up with this loader.
    ///
    /// Giving up before the cluster has dropped a frozen broker would not help: the abort would be sent to
    /// that broker too, and hold up the next transaction for 30 s.
    pub(super) fn send_offsets(
        &self,
        offsets: TopicPartitionList,
        group: &Arc<ConsumerGroupMetadata>,
        timeout: Duration,
    ) -> Result<(), KafkaError> {
        let topic = offsets.elements().first().map(|entry| entry.topic().to_owned()).unwrap_or_default();
        let (producer, group) = (Arc::clone(&self.producer), Arc::clone(group));
        let (sender, outcome) = mpsc::channel();
        let call = move || drop(sender.send(producer.send_offsets_to_transaction(&offsets, &group, timeout)));
        let thread = std::thread::Builder::new().name("kafka-offsets".to_owned()).spawn(call);
        thread.map_err(|_| KafkaError::Global(Code::CriticalSystemResource))?;

        let mut deadline = Instant::now() + timeout;
        let mut seen = BTreeSet::new();
        loop {
            match outcome.recv_timeout(LOOK_INTERVAL) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) if Instant::now() < deadline => {}
                Err(_) => return Err(KafkaError::Global(Code::OperationTimedOut)),
            }
            if let Ok(cluster) = self.producer.client().fetch_metadata(Some(&topic), LOOK_INTERVAL) {
                let brokers = BTreeSet::from_iter(cluster.brokers().iter().map(|broker| broker.id()));
                if !brokers.is_superset(&seen) {
                    deadline = deadline.min(Instant::now() + AFTER_DEPARTURE);
                }
                seen = brokers;
            }
        }
    }
}
