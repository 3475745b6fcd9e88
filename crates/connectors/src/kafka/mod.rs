//! Kafka, through librdkafka.

mod admin;
mod client;
mod committer;
mod describe;
mod epochs;
mod event_records;
mod failover;
mod group;
mod ledger;
mod loader;
mod oauth;
mod offsets;
mod options;
mod placement;
mod probe;
mod properties;
mod queue;
mod record_key;
mod rules;
mod source;
mod topic_sink;
mod topics;
mod transactions;

pub(crate) use admin::require_topic;
pub use admin::{commit_topic, create_missing_topics, ledger_topic};
pub use client::Cluster;
pub(crate) use committer::{Names, connect_sink, inspect_sink};
pub use group::{Member, Polled, Transaction};
pub(crate) use ledger::KafkaLedger;
pub use loader::Loader;
pub(crate) use offsets::GroupOffsets;
pub use options::{Installation, SinkOptions, SourceOptions};
pub use rules::TopicRules;
pub use source::KafkaSource;
pub use topic_sink::TopicSink;
pub use topics::{Commit, Topics};
