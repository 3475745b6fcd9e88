//! The streams that can be generated, and what they are made of.

/// The input of one shipped job or benchmark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    AccessLog,
    Logins,
    Rewards,
    Trades,
    /// Nexmark's bids, for the benchmark.
    Bids,
    CacheLookups,
    ServiceCalls,
    BusinessOps,
    /// With an equal shape, the same operations as `BusinessOps`.
    PlatformOps,
    TaskEvents,
    Answers,
    Depth,
}

impl Stream {
    /// The inputs of the four default jobs.
    pub const ALL: [Stream; 4] = [Self::AccessLog, Self::Logins, Self::Rewards, Self::Trades];
    /// Those, and the streams that are made only when named.
    pub const EVERY: [Stream; 12] = [
        Self::AccessLog,
        Self::Logins,
        Self::Rewards,
        Self::Trades,
        Self::Bids,
        Self::CacheLookups,
        Self::ServiceCalls,
        Self::BusinessOps,
        Self::PlatformOps,
        Self::TaskEvents,
        Self::Answers,
        Self::Depth,
    ];

    /// The name of the Kafka topic and of the source table.
    pub fn name(self) -> &'static str {
        match self {
            Self::AccessLog => "access_log",
            Self::Logins => "logins",
            Self::Rewards => "rewards",
            Self::Trades => "trades",
            Self::Bids => "bids",
            Self::CacheLookups => "cache_lookups",
            Self::ServiceCalls => "service_calls",
            Self::BusinessOps => "business_ops",
            Self::PlatformOps => "platform_ops",
            Self::TaskEvents => "task_events",
            Self::Answers => "answers",
            Self::Depth => "depth",
        }
    }

    /// The name of a file that holds this stream.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::AccessLog => "access.log",
            Self::Logins => "logins.jsonl",
            Self::Rewards => "rewards.jsonl",
            Self::Trades => "trades.jsonl",
            Self::Bids => "bids.jsonl",
            Self::CacheLookups => "cache_lookups.jsonl",
            Self::ServiceCalls => "service_calls.jsonl",
            Self::BusinessOps => "business_ops.jsonl",
            Self::PlatformOps => "platform_ops.jsonl",
            Self::TaskEvents => "task_events.jsonl",
            Self::Answers => "answers.jsonl",
            Self::Depth => "depth.jsonl",
        }
    }

    /// Events per second at which, with the default keys, only incidents raise alerts.
    pub fn default_rate(self) -> f64 {
        match self {
            Self::AccessLog => 2000.0,
            Self::Logins => 50.0,
            Self::Rewards => 20.0,
            Self::Trades => 500.0,
            Self::Bids => 9200.0,
            Self::CacheLookups => 200.0,
            Self::ServiceCalls => 100.0,
            Self::BusinessOps => 20.0,
            Self::PlatformOps => 20.0,
            Self::TaskEvents => 20.0,
            Self::Answers => 200.0,
            Self::Depth => 100.0,
        }
    }

    pub(crate) fn default_keys(self) -> u64 {
        match self {
            Self::AccessLog => 100_000,
            Self::Logins => 20_000,
            Self::Rewards => 10_000,
            Self::Trades => 200,
            Self::Bids => 100,
            Self::CacheLookups => 50_000,
            Self::ServiceCalls => 5,
            Self::BusinessOps => 4,
            Self::PlatformOps => 4,
            Self::TaskEvents => 50,
            Self::Answers => 100_000,
            Self::Depth => 5,
        }
    }
}

/// One line of a file, or one Kafka message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Epoch milliseconds. An access line itself carries only the second.
    pub time_ms: i64,
    /// The Kafka message key, such as the client address, the user or the symbol.
    pub key: String,
    /// The text, without a newline.
    pub line: String,
}
