//! The text that several commands write.

pub mod columns;
pub mod comparison;
pub mod logging;
pub mod progress;
pub mod rows;
pub mod set_aside;
pub mod status;
pub mod summary;
