//! One partition's queue of fetched records, emptied many at a time.
//!
//! rust-rdkafka takes one record per call, with several locks and clock readings for each.

use std::ffi::{CString, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::sync::Arc;
use std::thread::Thread;

use rdkafka::bindings as native;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::client::{Native, Reader};

const RECORDS_PER_CALL: usize = 256;

pub(super) struct Queue {
    native: NonNull<native::rd_kafka_queue_t>,
    /// The callback's argument, so it must not move.
    reader: Box<Thread>,
    _consumer: Arc<Reader>,
}

// SAFETY: librdkafka's queues may be used from any thread.
unsafe impl Send for Queue {}

pub(super) struct Fetched<'a> {
    pub offset: i64,
    pub leader_epoch: Option<i32>,
    pub timestamp_ms: Option<i64>,
    pub key: Option<&'a [u8]>,
    pub payload: Option<&'a [u8]>,
}

impl Queue {
    /// Detaches the partition from the consumer's shared queue. Arriving records unpark this thread.
    pub fn split(consumer: &Arc<Reader>, topic: &str, partition: i32) -> Option<Self> {
        unsafe extern "C" fn wake(_client: *mut native::rd_kafka_t, reader: *mut c_void) {
            // SAFETY: `drop` removes this callback before the thread's handle is freed.
            unsafe { &*reader.cast::<Thread>() }.unpark();
        }
        let topic = CString::new(topic).ok()?;
        // SAFETY: the client outlives the queue, which holds on to it.
        unsafe {
            let native = NonNull::new(native::rd_kafka_queue_get_partition(
                consumer.native(),
                topic.as_ptr(),
                partition,
            ))?;
            let queue =
                Self { native, reader: Box::new(std::thread::current()), _consumer: Arc::clone(consumer) };
            native::rd_kafka_queue_forward(native.as_ptr(), ptr::null_mut());
            native::rd_kafka_queue_cb_event_enable(
                native.as_ptr(),
                Some(wake),
                ptr::from_ref(&*queue.reader).cast_mut().cast(),
            );
            Some(queue)
        }
    }

    /// Hands over some of what is waiting, in order and errors included. Returns whether there may be more.
    pub fn drain(&self, mut take: impl FnMut(Result<Fetched, KafkaError>)) -> bool {
        let mut messages = [ptr::null_mut(); RECORDS_PER_CALL];
        // SAFETY: librdkafka fills in as many messages as it returns, and each lives until destroyed.
        unsafe {
            let count = native::rd_kafka_consume_batch_queue(
                self.native.as_ptr(),
                0,
                messages.as_mut_ptr(),
                RECORDS_PER_CALL,
            );
            for &message in &messages[..count.max(0) as usize] {
                let bytes = |start: *mut c_void, length| {
                    (!start.is_null()).then(|| slice::from_raw_parts(start.cast::<u8>(), length))
                };
                take(match RDKafkaErrorCode::from((*message).err) {
                    RDKafkaErrorCode::NoError => Ok(Fetched {
                        offset: (*message).offset,
                        leader_epoch: Some(native::rd_kafka_message_leader_epoch(message))
                            .filter(|&epoch| epoch >= 0),
                        timestamp_ms: Some(native::rd_kafka_message_timestamp(message, ptr::null_mut()))
                            .filter(|&time| time >= 0),
                        key: bytes((*message).key, (*message).key_len),
                        payload: bytes((*message).payload, (*message).len),
                    }),
                    code => Err(KafkaError::MessageConsumption(code)),
                });
                native::rd_kafka_message_destroy(message);
            }
            count == RECORDS_PER_CALL as isize
        }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // SAFETY: the queue is live, and is not used again.
        unsafe {
            native::rd_kafka_queue_cb_event_enable(self.native.as_ptr(), None, ptr::null_mut());
            native::rd_kafka_queue_destroy(self.native.as_ptr());
        }
    }
}
