//! What Weir's commands do. Nothing here parses an argument, draws on a terminal or handles a signal.

pub mod arroyo;
pub mod backtest;
pub mod cases;
pub mod change_column;
mod checks;
mod collector;
pub mod compare;
pub mod dead_letters;
pub mod demo;
pub mod generate;
pub mod lists;
pub mod live;
pub mod metrics;
pub mod migrate;
pub mod query;
pub mod reporter;
pub mod send;
pub mod serve;
pub mod supervisor;
