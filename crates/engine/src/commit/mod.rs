//! How results leave a job, and how it is saved so that they leave once.

mod checkpointer;
mod commits;
mod outputs;
mod progress;

pub(crate) use checkpointer::{Checkpointer, Commit};
pub(crate) use commits::Commits;
pub(crate) use outputs::Outputs;
pub(crate) use progress::{FormerProgress, Progress, StageProgress};
