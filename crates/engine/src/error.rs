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
    #[error("cannot {action} the checkpoint in {location}: {cause}. The last good checkpoint is untouched")]
    Disk { action: &'static str, location: String, cause: std::io::Error },
    #[error(
        "the checkpoint in {location} is damaged: {cause}. Restore the folder from a backup, or \
         discard it with --start-over"
    )]
    Damaged { location: String, cause: String },
    #[error(
        "the checkpoint in {location} has format {found}, and this Weir reads up to {known}. Upgrade Weir"
    )]
    NewerFormat { location: String, found: u32, known: u32 },
    #[error(
        "the saved state does not fit {views}: the window, its keys, its aggregates or the rows that \
         feed it are new or have changed. Undo the change, or pass --rebuild to read their rows again from Kafka"
    )]
    StateDoesNotFit { views: String },
    #[error(
        "the checkpoint holds undelivered rows for the sink `{table}`, which this pipeline no longer has. \
         Put the sink back and run once more before removing it"
    )]
    OrphanedRows { table: String },
    #[error(
        "window state has grown to {used_mib} MiB, past the limit of {limit_mib} MiB; the largest part is in \
         `{view}`. Raise --memory-limit, or shorten the window. A restart carries on from the last checkpoint"
    )]
    OutOfMemory { used_mib: usize, limit_mib: usize, view: String },
    #[error("cannot keep window state in {folder}: {cause}. Point TMPDIR at a disk with room")]
    Spill { folder: String, cause: std::io::Error },
    #[error("cannot start threads: {0}")]
    Threads(String),
    #[error("stopped while waiting for {0}")]
    Interrupted(String),
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::Query(error.into())
    }
}
