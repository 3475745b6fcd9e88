//! Kafka, through librdkafka.

mod admin;
mod client;
mod courier;
mod group;
mod loader;
mod offsets;
mod options;
mod queue;
mod source;
mod topic_id;
mod topic_sink;
mod topics;

pub(crate) use admin::require_topic;
pub use admin::{commit_topic, create_missing_topics};
pub use client::Cluster;
pub(crate) use courier::connect_sinks;
pub use group::{Commit, Member, Polled, Transaction};
pub use loader::Loader;
pub(crate) use offsets::GroupOffsets;
pub use options::{SinkOptions, SourceOptions};
pub use source::KafkaSource;
pub use topic_sink::TopicSink;
pub use topics::Topics;
