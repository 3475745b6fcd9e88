//! A check with each kind of window, and the slow and obvious way to decide it.

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::{time_ms, time_text};

pub const CHECK: &str = "
    CREATE TABLE r (who TEXT NOT NULL, n BIGINT NOT NULL, amount BIGINT, card TEXT, PRIMARY KEY (who, n))
    WITH (connector = 'request', shard_by = 'who');
    SELECT CASE
      WHEN count(*) OVER short > 2 THEN 'count'
      WHEN sum(amount) OVER long > 100 THEN 'sum'
      WHEN count(DISTINCT card) OVER long >= 3 THEN 'cards'
      WHEN sum(amount) OVER short % 11 = 3 THEN 'odd'
    END AS reason
    FROM r
    WINDOW short AS (PARTITION BY who ORDER BY ts RANGE INTERVAL '100 milliseconds' PRECEDING),
           long AS (PARTITION BY who ORDER BY ts RANGE INTERVAL '600 milliseconds' PRECEDING);";
const REASONS: [&str; 4] = ["count", "sum", "cards", "odd"];

pub fn requests(prefix: &str, seed: u64, count: usize) -> Vec<Value> {
    let mut random = StdRng::seed_from_u64(seed);
    let request = |n| {
        let amount = [None, Some(0), Some(random.random_range(0..20)), Some(random.random_range(0..120))];
        let card =
            Some(random.random_range(0..6)).filter(|card| *card < 4).map(|card| format!("card {card}"));
        let who = format!("{prefix}{}", random.random_range(0..2));
        json!({"who": who, "n": n, "amount": amount[random.random_range(0..4)], "card": card})
    };
    (0..count).map(request).collect()
}

/// Which of [`REASONS`] would hold for `request` at `now_ms`.
fn holding(allowed: &[&Value], request: &Value, now_ms: i64) -> [bool; 4] {
    let within = |length_ms: i64| {
        let counts =
            |other: &&&Value| other["who"] == request["who"] && time_ms(&other["ts"]) >= now_ms - length_ms;
        Vec::from_iter(allowed.iter().filter(counts).copied().chain([request]))
    };
    let sum = |rows: &[&Value]| rows.iter().filter_map(|row| row["amount"].as_i64()).sum::<i64>();
    let (short, long) = (within(100), within(600));
    let cards = std::collections::BTreeSet::from_iter(long.iter().filter_map(|row| row["card"].as_str()));
    [short.len() > 2, sum(&long) > 100, cards.len() >= 3, sum(&short) % 11 == 3]
}

/// Each request has its time in `ts`.
#[track_caller]
pub fn assert_agrees(requests: &[Value], answers: &[Value]) {
    assert_eq!(requests.len(), answers.len());
    let mut allowed: Vec<&Value> = Vec::new();
    for (request, answer) in requests.iter().zip(answers) {
        let now_ms = time_ms(&request["ts"]);
        allowed.retain(|other| time_ms(&other["ts"]) >= now_ms - 600);
        let holds = holding(&allowed, request, now_ms);
        let reason = holds.iter().position(|holds| *holds).map_or("ok", |index| REASONS[index]);
        let has_passed = |later_ms: &i64| {
            holding(&allowed, request, *later_ms).iter().zip(holds).all(|(still, did)| !(*still && did))
        };
        // Only a limit is known to pass with time.
        let retry_at =
            (reason != "ok" && !holds[3]).then(|| (now_ms..now_ms + 700).find(has_passed)).flatten();
        let expected = (&json!(reason), &json!(retry_at.map(time_text)));
        assert_eq!((&answer["reason"], &answer["retry_at"]), expected, "{request} after {allowed:?}");
        allowed.extend((reason == "ok").then_some(request));
    }
    let count = |reason: &str| answers.iter().filter(|answer| answer["reason"] == reason).count();
    assert!(count("ok") > 0 && count("sum") > 0);
}
