//! State that is read by key: a log-structured merge of sorted runs.

mod list;
mod merge;
mod page;
mod read;
mod run;

pub use list::Table;
pub use merge::Update;
pub(crate) use page::{FOREVER, PageHeader};
pub use read::{Found, Request};
pub(crate) use run::Builder;
