//! Leader epochs, which show that a partition was truncated even after it has grown again.
//! rust-rdkafka has no calls for them.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::bindings as native;
use rdkafka::consumer::Consumer;
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{Reader, offsets_in, positions};

const SEEK_TIMEOUT: Duration = Duration::from_secs(30);

/// The partitions of `list` that have an epoch.
pub(super) fn epochs_in(list: &TopicPartitionList) -> BTreeMap<i32, i32> {
    let mut epochs = BTreeMap::new();
    for index in 0..list.count() {
        // SAFETY: the list is alive, and has this many elements.
        let (partition, epoch) = unsafe {
            let element = (*list.ptr()).elems.add(index);
            ((*element).partition, native::rd_kafka_topic_partition_get_leader_epoch(element))
        };
        if epoch >= 0 {
            epochs.insert(partition, epoch);
        }
    }
    epochs
}

/// Holds back an assigned partition until its leader confirms that `epoch` reaches to `offset`. If
/// it does not, the partition's queue gets an error, or what `auto.offset.reset` says.
///
/// librdkafka does this for a seek, but not for an assignment.
pub(super) fn validate(
    reader: &Reader,
    topic: &str,
    partition: i32,
    offset: i64,
    epoch: i32,
) -> Result<(), KafkaError> {
    let list = positions(topic, [(partition, Offset::Offset(offset))])?;
    // SAFETY: the list is alive, and has one element.
    unsafe { native::rd_kafka_topic_partition_set_leader_epoch((*list.ptr()).elems, epoch) };
    offsets_in(&reader.seek_partitions(list, SEEK_TIMEOUT)?).map(drop)
}
