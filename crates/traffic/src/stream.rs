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
}

impl Stream {
    /// The inputs of the four default jobs.
    pub const ALL: [Stream; 4] = [Self::AccessLog, Self::Logins, Self::Rewards, Self::Trades];
    /// Those, and the streams that are made only when named.
    pub const EVERY: [Stream; 5] = [Self::AccessLog, Self::Logins, Self::Rewards, Self::Trades, Self::Bids];

    /// The name of the Kafka topic and of the source table.
    pub fn name(self) -> &'static str {
        match self {
            Self::AccessLog => "access_log",
            Self::Logins => "logins",
            Self::Rewards => "rewards",
            Self::Trades => "trades",
            Self::Bids => "bids",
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
        }
    }

    pub(crate) fn default_keys(self) -> u64 {
        match self {
            Self::AccessLog => 100_000,
            Self::Logins => 20_000,
            Self::Rewards => 10_000,
            Self::Trades => 200,
            Self::Bids => 100,
        }
    }
}

/// One line of a file, or one Kafka message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Epoch milliseconds. An access line itself carries only the second.
    pub time_ms: i64,
    /// The Kafka message key: the client address, the user, the symbol or the auction.
    pub key: String,
    /// The text, without a newline.
    pub line: String,
}
