//! Reads history, and records reviews, edits and decisions.

mod alerts;
mod client;
mod statement;

pub use client::ClickHouse;
