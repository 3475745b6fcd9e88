//! A project's settings, files and UDFs, and the one place where a pipeline is wired into a job.

mod files;
mod no_ledger;
mod planned;
mod project;
mod resources;
mod settings;
mod shipped;
mod state_folder;
mod udfs;
mod wiring;

pub use files::TextFile;
pub use planned::Planned;
pub use project::Project;
pub use resources::Resources;
pub use settings::Settings;
pub use shipped::{Shipped, ShippedFolder, ShippedUdf};
pub use state_folder::StateFolder;
pub use udfs::{Udf, functions};
pub use wiring::{Connectors, Environment, StandInSinks, StandInSources, wire};
