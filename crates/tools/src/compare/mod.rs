//! Runs versions of a pipeline or a check over the same records, and says what each gains and loses.

mod capped;
mod difference;
mod findings;
mod reviews;
mod runner;
mod versions;

pub use difference::{Difference, RuleDifference, Side};
pub use findings::Finding;
pub use reviews::{ReviewSource, read_reviews};
pub use runner::{Comparison, Ran};
pub use versions::{Version, versions};
