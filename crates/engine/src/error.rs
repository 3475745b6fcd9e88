//! Why a call to a service failed, and why a job stopped.

use datafusion::arrow::error::ArrowError;
use datafusion::common::DataFusionError;
use weir_plan::plain_message;

/// A failure of a source or sink, sorted by what to do about it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// Trying again may work.
    #[error("{0}")]
    Transient(String),
    /// Someone has to act.
    #[error("{0}")]
    Permanent(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Service(#[from] Fault),
    #[error("cannot run the query: {}", plain_message(.0))]
    Query(#[from] DataFusionError),
    #[error(transparent)]
    State(#[from] weir_state::Error),
    #[error(
        "the saved state does not fit {views}: what it computes, its keys, the rows that feed it or a UDF \
         that they pass through are new or have changed. Undo the change, or pass --rebuild to read their rows again from Kafka"
    )]
    StateDoesNotFit { views: String },
    #[error(
        "the checkpoint holds undelivered rows for the sink `{table}`, which this pipeline no longer has. \
         Put the sink back and run once more before removing it"
    )]
    OrphanedRows { table: String },
    #[error("the pipeline's entry in Kafka {0}")]
    Ledger(String),
    #[error("a process with another state has taken this pipeline over")]
    Overtaken,
    #[error(
        "another process is running this pipeline{0}. Stop it first; only a plain `weir run` waits as a standby"
    )]
    InUse(String),
    #[error(
        "this pipeline has already written to Kafka from another state folder than {location}, so going on would \
         double its results. Point --state-dir at that state, or at an empty folder to rebuild it from Kafka"
    )]
    Stranger { location: String },
    #[error(
        "{problem}. It cannot be rebuilt from Kafka, {reason}. Point --state-dir at the last state, or pass \
         --start-over, which writes every result again and may replace stored ones with others"
    )]
    CannotRebuild { problem: String, reason: String },
    /// The job has let go of its state, and is to be started again.
    #[error("{0}")]
    StoodDown(Box<Error>),
    #[error("cannot start threads: {0}")]
    Threads(String),
    #[error("stopped while waiting for {0}")]
    Interrupted(String),
}

impl Error {
    pub fn is_damage(&self) -> bool {
        match self {
            Self::StoodDown(cause) => cause.is_damage(),
            error => matches!(error, Self::State(weir_state::Error::Damaged { .. })),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::Query(error.into())
    }
}
