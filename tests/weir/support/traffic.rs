//! Generated traffic, and the disorder in which it arrives.

use rand::prelude::*;
use serde_json::Value;

use super::{Project, parse_rows, time_ms};

/// Twenty minutes of a stream, in order, with its planted incidents.
pub fn generated(project: &Project, stream: &str, options: &str) -> Vec<Value> {
    let span = "--start 2026-01-01T00:00:00Z --duration 20m";
    parse_rows(&project.prints(&format!("generate {stream} --output - {span} {options}")))
}

/// One event in ten arrives 3 s to 10 min late.
pub fn as_from_phones(events: &[Value]) -> Vec<Value> {
    let (mut random, mut events) = (StdRng::seed_from_u64(1), events.to_vec());
    events.sort_by_cached_key(|event| {
        time_ms(&event["ts"]) + if random.random_bool(0.1) { random.random_range(3_000..600_000) } else { 0 }
    });
    events
}

pub fn lines(events: &[Value]) -> String {
    events.iter().map(|event| format!("{event}\n")).collect()
}
