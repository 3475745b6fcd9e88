//! Every test is in this one binary, since each binary links DataFusion anew.

mod arroyo;
mod backtest;
mod commands;
mod engine;
mod live;
mod refusals;
mod serve;
mod support;
