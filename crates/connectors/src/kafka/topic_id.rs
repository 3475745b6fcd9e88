//! A topic's id, which tells a recreated topic from the original. rust-rdkafka has no call for it.

use std::ffi::CString;
use std::ptr;
use std::time::Duration;

use rdkafka::bindings as native;
use weir_engine::Fault;

use super::client::{Inspector, Native};

impl Inspector {
    /// None from a broker too old to have topic ids.
    pub fn topic_id(&self, topic: &str, timeout: Duration) -> Result<Option<String>, Fault> {
        let name = CString::new(topic).map_err(|error| Fault::Permanent(error.to_string()))?;
        let client = self.consumer.native();
        // SAFETY: `client` and `name` outlive the block. Everything created here is destroyed
        // here, and the description is read before its event is.
        let id = unsafe {
            let topics = native::rd_kafka_TopicCollection_of_topic_names([name.as_ptr()].as_mut_ptr(), 1);
            let queue = native::rd_kafka_queue_new(client);
            native::rd_kafka_DescribeTopics(client, topics, ptr::null(), queue);
            let event = native::rd_kafka_queue_poll(queue, timeout.as_millis() as i32);
            let id = if event.is_null() { None } else { described_id(event) };
            native::rd_kafka_event_destroy(event);
            native::rd_kafka_queue_destroy(queue);
            native::rd_kafka_TopicCollection_destroy(topics);
            id
        };
        match id {
            None => Err(Fault::Transient(format!(
                "Kafka at {} did not describe the topic `{topic}`",
                self.cluster.brokers
            ))),
            Some((0, 0)) => Ok(None),
            Some((high, low)) => Ok(Some(format!("{high:016x}{low:016x}"))),
        }
    }
}

/// # Safety
/// `event` must be a live answer to `DescribeTopics`.
unsafe fn described_id(event: *mut native::rd_kafka_event_t) -> Option<(i64, i64)> {
    // SAFETY: each pointer comes from the live event and is checked before it is followed.
    unsafe {
        let result = native::rd_kafka_event_DescribeTopics_result(event);
        if result.is_null()
            || native::rd_kafka_event_error(event) != native::rd_kafka_resp_err_t::RD_KAFKA_RESP_ERR_NO_ERROR
        {
            return None;
        }
        let mut count = 0;
        let topics = native::rd_kafka_DescribeTopics_result_topics(result, &mut count);
        if count == 0 || !native::rd_kafka_TopicDescription_error(*topics).is_null() {
            return None;
        }
        let id = native::rd_kafka_TopicDescription_topic_id(*topics);
        Some((
            native::rd_kafka_Uuid_most_significant_bits(id),
            native::rd_kafka_Uuid_least_significant_bits(id),
        ))
    }
}
