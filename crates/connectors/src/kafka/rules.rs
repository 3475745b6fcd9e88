//! What a topic demands of its records.

use rdkafka::admin::ConfigResource;

/// Room for the headers of a record and of its batch.
const RECORD_OVERHEAD_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub struct TopicRules {
    pub(super) max_message_bytes: usize,
    pub(super) is_compacted: bool,
    /// How far a record's timestamp may be ahead of the broker's clock, and behind it.
    max_ahead_ms: i64,
    max_behind_ms: i64,
}

impl TopicRules {
    /// Kafka 4's defaults, for a topic whose settings this client may not read.
    pub const ASSUMED: Self = Self {
        max_message_bytes: 1_048_588,
        is_compacted: false,
        max_ahead_ms: 3_600_000,
        max_behind_ms: i64::MAX,
    };

    pub(super) fn read(settings: Option<&ConfigResource>) -> Self {
        let Some(settings) = settings.filter(|settings| !settings.entries.is_empty()) else {
            return Self::ASSUMED;
        };
        let text = |name: &str| settings.get(name).and_then(|entry| entry.value.as_deref());
        let limit_ms = |name: &str| {
            if text("message.timestamp.type") == Some("LogAppendTime") {
                return i64::MAX;
            }
            let set = |name: &str| text(name)?.parse().ok().filter(|&limit| limit != i64::MAX);
            // Before Kafka 4, one setting could stand for both directions.
            set(name).or(set("message.timestamp.difference.max.ms")).unwrap_or(i64::MAX)
        };
        Self {
            max_message_bytes: text("max.message.bytes")
                .and_then(|bytes| bytes.parse().ok())
                .unwrap_or(Self::ASSUMED.max_message_bytes),
            is_compacted: text("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            max_ahead_ms: limit_ms("message.timestamp.after.max.ms"),
            max_behind_ms: limit_ms("message.timestamp.before.max.ms"),
        }
    }

    /// `bytes` counts the key and the value.
    pub fn check_size(&self, topic: &str, bytes: usize) -> Result<(), String> {
        let (size, limit) = (bytes + RECORD_OVERHEAD_BYTES, self.max_message_bytes);
        if size > limit {
            return Err(format!("the row takes {size} bytes, and the topic `{topic}` allows {limit}"));
        }
        Ok(())
    }

    pub(super) fn check_timestamp(&self, topic: &str, time_ms: i64, now_ms: i64) -> Result<(), String> {
        let too_far = |limit_ms: i64, direction: &str| {
            Err(format!("the topic `{topic}` takes no timestamp more than {limit_ms} ms {direction}"))
        };
        // librdkafka would replace 0 with the present.
        if time_ms <= 0 {
            Err("a Kafka timestamp must be after the start of 1970".to_owned())
        } else if time_ms - now_ms > self.max_ahead_ms {
            too_far(self.max_ahead_ms, "ahead")
        } else if now_ms - time_ms > self.max_behind_ms {
            too_far(self.max_behind_ms, "old")
        } else {
            Ok(())
        }
    }
}
