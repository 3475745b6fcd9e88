//! Why a deployment failed.

use std::path::PathBuf;

use weir_engine::Fault;
use weir_plan::PlanError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Points into the pipeline's file.
    #[error(transparent)]
    Sql(#[from] PlanError),
    #[error("Arroyo cannot compile {}:\n{messages}", path.display())]
    Udf { path: PathBuf, messages: String },
    #[error(transparent)]
    Kafka(#[from] Fault),
    #[error("{0}")]
    Arroyo(String),
    #[error("{0}")]
    Refused(String),
}
