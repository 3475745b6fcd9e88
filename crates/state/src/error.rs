//! Why state could not be read or written.

use arrow::error::ArrowError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} the checkpoint in {location}: {cause}. The last good checkpoint is untouched")]
    Disk { action: &'static str, location: String, cause: std::io::Error },
    #[error("cannot keep state in {location}: {cause}. Point TMPDIR at a disk with room")]
    Scratch { location: String, cause: std::io::Error },
    #[error(
        "the checkpoint in {location} is damaged: {cause}. Restore the folder from a backup, or \
         discard it with --start-over"
    )]
    Damaged { location: String, cause: String },
    #[error(
        "the checkpoint in {location} has format {found}, and this Weir reads up to {known}. Upgrade Weir"
    )]
    NewerFormat { location: String, found: u32, known: u32 },
    #[error("cannot lay out state: {0}")]
    Arrow(#[from] ArrowError),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
