//! Why state could not be read or written.

use std::io;

use arrow::error::ArrowError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot {action} the checkpoint in {location}: {cause}. The last good checkpoint is untouched")]
    Disk { action: &'static str, location: String, cause: io::Error },
    #[error("cannot keep state in {location}: {cause}. Point TMPDIR at a disk with room")]
    Scratch { location: String, cause: io::Error },
    #[error("cannot reach the state in {location}: {cause}")]
    Unreachable { location: String, cause: String },
    #[error("another process has taken over the state in {location}")]
    Superseded { location: String },
    #[error("the checkpoint in {location} is damaged: {cause}")]
    Damaged { location: String, cause: String },
    #[error(
        "the checkpoint in {location} has format {found}, and this Weir reads up to {known}. Upgrade Weir"
    )]
    NewerFormat { location: String, found: u32, known: u32 },
    #[error("cannot lay out state: {0}")]
    Arrow(#[from] ArrowError),
}

impl Error {
    pub(crate) fn on_disk(action: &'static str, location: String, cause: io::Error) -> Self {
        match cause.kind() {
            io::ErrorKind::NotConnected => Self::Unreachable { location, cause: cause.to_string() },
            io::ErrorKind::NotFound => Self::Damaged { location, cause: "its folder is gone".to_owned() },
            _ => Self::Disk { action, location, cause },
        }
    }
}

pub(crate) type Result<T> = std::result::Result<T, Error>;
