//! Plans a check: one `SELECT` that says why a request is denied, or gives null.

mod branches;
mod facts;
mod model;
mod planner;
mod restricted;
mod rows;

pub use model::{Branch, CheckLookup, CheckPlan, Condition, Fact, FactKind, REQUEST_TIME, Tally, TallyKind};
pub use planner::plan_check;
