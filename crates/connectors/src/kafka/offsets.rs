//! Commits a source's offsets to its consumer group, for lag tools. Recovery never reads them.

use rdkafka::Offset;
use rdkafka::consumer::{CommitMode, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use weir_engine::{Bookmark, Committer, Delivery, Fault};

use super::client::{Inspector, positions};
use super::options::SourceOptions;

pub(crate) struct GroupOffsets {
    name: String,
    table: String,
    options: SourceOptions,
    client: Inspector,
    committed: Option<Bookmark>,
}

impl GroupOffsets {
    pub fn new(table: &str, options: &SourceOptions) -> Result<Self, Fault> {
        // The session timeout bounds how long a commit waits for the coordinator.
        let settings = [
            ("group.id", options.group.as_str()),
            ("enable.auto.commit", "false"),
            ("session.timeout.ms", "6000"),
        ];
        let client = Inspector::new(&options.cluster, &settings)?;
        Ok(Self {
            name: format!("{table} offsets"),
            table: table.to_owned(),
            options: options.clone(),
            client,
            committed: None,
        })
    }
}

impl Committer for GroupOffsets {
    fn name(&self) -> &str {
        &self.name
    }

    fn deliver(&mut self, delivery: &Delivery) -> Result<(), Fault> {
        let bookmark =
            delivery.bookmarks.get(&self.table).filter(|bookmark| bookmark.topic == self.options.topic);
        let Some(bookmark) = bookmark.filter(|bookmark| self.committed.as_ref() != Some(bookmark)) else {
            return Ok(());
        };
        let offsets = positions(
            &bookmark.topic,
            bookmark.next_offsets.iter().map(|(&id, &next)| (id, Offset::Offset(next))),
        );
        let group = &self.options.group;
        match offsets.and_then(|offsets| self.client.consumer.commit(&offsets, CommitMode::Sync)) {
            Ok(()) => self.committed = Some(bookmark.clone()),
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
