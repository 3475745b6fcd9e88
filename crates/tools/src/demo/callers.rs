//! The services that would call the checks, and the people who would have filled the lists.

use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::Value;
use weir_connectors::lists::{Action, Change, Lists};
use weir_serve::Memory;
use weir_traffic::{Stream, Traffic};

use super::paced::shape;

const PAUSE: Duration = Duration::from_millis(100);
const ENTRIES: [(&str, &str, &str); 3] = [
    ("allowed_networks", "192.0.2.0/28", "the office"),
    ("allowed_users", "load-test", "runs every night"),
    ("blocked_networks", "198.51.100.128/25", "a proxy for hire"),
];

pub fn fill_lists(lists: &Lists, memory: &Memory) -> Result<()> {
    for (list, value, note) in ENTRIES.into_iter().filter(|(list, ..)| lists.find(list).is_ok()) {
        let change = Change {
            action: Action::Add,
            value: value.to_owned(),
            expires_at_ms: None,
            note: note.to_owned(),
        };
        let edits = lists.edits(list, vec![change], "demo", now_ms()).map_err(|problem| anyhow!(problem))?;
        memory.add_edits(&edits);
        lists.merge(edits);
    }
    Ok(())
}

/// Asks about each claim and login as its time comes, until `is_stopping`.
pub fn call_checks(
    seed: u64,
    ask: impl Fn(&'static str, Vec<u8>),
    is_stopping: impl Fn() -> bool,
) -> Result<()> {
    let (started_ms, mut streams) = (now_ms(), Vec::new());
    for (check, stream) in [("reward", Stream::Rewards), ("login", Stream::Logins)] {
        let events =
            Traffic::new(stream, &shape(stream, seed))?.skip_while(move |event| event.time_ms < started_ms);
        streams.push((check, events.enumerate().peekable()));
    }
    while !is_stopping() {
        for (check, events) in &mut streams {
            while let Some((number, event)) = events.next_if(|(_, event)| event.time_ms <= now_ms()) {
                let mut request: Value = serde_json::from_str(&event.line)?;
                request["attempt_id"] = number.into();
                ask(check, request.to_string().into_bytes());
            }
        }
        std::thread::sleep(PAUSE);
    }
    Ok(())
}

fn now_ms() -> i64 {
    chrono::Utc::now().timestamp_millis()
}
