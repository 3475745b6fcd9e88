//! The topic for what a lane sets aside.

use weir_connectors::kafka::{Cluster, SinkOptions, TopicSink, Topics, Transaction, create_missing_topics};
use weir_engine::{DeadLetter, Fault, dead_letter_rows};

use super::context::{Relay, internal};

pub(super) struct DeadLetters {
    pipeline: String,
    sink: TopicSink,
}

impl DeadLetters {
    pub fn connect(relay: &Relay, cluster: &Cluster, topics: &Topics) -> Result<Self, Fault> {
        let sink = SinkOptions::dead_letters(cluster, &relay.route.topic_prefix);
        if topics.partitions(&sink.topic)?.is_none() {
            create_missing_topics(cluster, &[(sink.topic.clone(), relay.partitions as i32)])?;
        }
        Ok(Self { pipeline: relay.route.pipeline.clone(), sink: topics.sink(&sink)? })
    }

    pub fn send(&self, transaction: &Transaction, letters: &[DeadLetter]) -> Result<(), Fault> {
        transaction.send_rows(&self.sink, &dead_letter_rows(&self.pipeline, letters).map_err(internal)?)
    }
}
