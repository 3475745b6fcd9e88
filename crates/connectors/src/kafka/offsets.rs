//! Commits a source's offsets to its consumer group, for lag tools. Recovery never reads them.

use std::collections::BTreeMap;

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use weir_engine::{Fault, OffsetLog};

use super::client::{Inspector, positions};
use super::options::SourceOptions;

pub(crate) struct GroupOffsets {
    options: SourceOptions,
    client: Inspector,
}

impl GroupOffsets {
    pub fn new(options: &SourceOptions) -> Result<Self, Fault> {
        // The session timeout bounds how long a commit waits for the coordinator.
        let settings = [
            ("group.id", options.group.as_str()),
            ("enable.auto.commit", "false"),
            ("session.timeout.ms", "6000"),
        ];
        let client = Inspector::new(&options.cluster, &settings)?;
        Ok(Self { options: options.clone(), client })
    }
}

impl OffsetLog for GroupOffsets {
    fn commit(&mut self, offsets: &BTreeMap<i32, i64>) -> Result<(), Fault> {
        let offsets =
            positions(&self.options.topic, offsets.iter().map(|(&id, &next)| (id, Offset::Offset(next))));
        let group = &self.options.group;
        match offsets.and_then(|offsets| self.client.consumer.commit(&offsets, CommitMode::Sync)) {
            Ok(()) => {}
            Err(error) => match error.rdkafka_error_code() {
                // The source reports a deleted or recreated topic, and better.
                Some(Code::UnknownTopicOrPartition | Code::UnknownTopicId) => {}
                Some(Code::UnknownMemberId) => {
                    return Err(Fault::Permanent(format!(
                        "other consumers are using the group `{group}`; choose another 'source.group_id'"
                    )));
                }
                _ => {
                    return Err(self
                        .client
                        .fault(&format!("commit the offsets of the group `{group}`"), &error));
                }
            },
        }
        Ok(())
    }
}
