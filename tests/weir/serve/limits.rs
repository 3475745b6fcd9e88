//! Token and leaky buckets.

use serde_json::{Value, json};

use super::{AWKWARD, Server, on_each_redis, silent_port};
use crate::support::services::Installation;
use crate::support::{assert_mentions, eventually, now_ms};

const HOUR_MS: i64 = 3_600_000;

/// One request an hour, so that nothing drains while a test runs.
fn hourly(algorithm: &str, key: &str, capacity: u64) -> Value {
    json!({"algorithm": algorithm, "key": key, "capacity": capacity, "rate": 1, "per_seconds": 3600})
}

fn with(mut request: Value, name: &str, value: impl Into<Value>) -> Value {
    request[name] = value.into();
    request
}

#[track_caller]
fn ask(server: &Server, request: &Value) -> Value {
    let (status, answer) = server.post("/v1/limits/check", request);
    assert_eq!(status, 200, "{answer}");
    assert_eq!(answer["allow"], answer["reason"] == "ok");
    answer
}

fn hours(span_ms: &Value) -> i64 {
    (span_ms.as_i64().unwrap() + HOUR_MS - 1) / HOUR_MS
}

#[test]
fn racing_callers_on_two_servers_get_exactly_the_capacity_and_each_its_own_turn() {
    for (weir, mut redis) in on_each_redis() {
        let (servers, key) =
            ([Server::start(&weir), Server::start(&weir)], format!("{}{AWKWARD}", weir.prefix));
        for algorithm in ["token_bucket", "leaky_bucket"] {
            let request = &hourly(algorithm, &key, 25);
            let answers: Vec<Value> = std::thread::scope(|scope| {
                let callers = servers.iter().cycle().take(16);
                let callers =
                    callers.map(|server| scope.spawn(move || [(); 5].map(|()| ask(server, request))));
                Vec::from_iter(callers).into_iter().flat_map(|caller| caller.join().unwrap()).collect()
            });
            let (allowed, denied): (Vec<_>, Vec<_>) =
                answers.iter().partition(|answer| answer["allow"] == true);
            let turn =
                |answer: &&Value| (24 - answer["remaining"].as_i64().unwrap(), hours(&answer["wait_ms"]));
            let mut turns = Vec::from_iter(allowed.iter().map(turn));
            turns.sort_unstable();
            let wait = |place| if algorithm == "leaky_bucket" { place } else { 0 };
            assert_eq!(turns, Vec::from_iter((0..25).map(|place| (place, wait(place)))));
            assert!(
                denied
                    .iter()
                    .all(|answer| answer["reason"] == "limited" && hours(&answer["retry_after_ms"]) == 1)
            );
            let stored = format!("limit:v1:{algorithm}:25:1:3600:{key}");
            assert_eq!(hours(&redis::cmd("PTTL").arg(stored).query::<i64>(&mut *redis).unwrap().into()), 25);
        }
    }
}

#[test]
fn a_denial_costs_nothing_and_tokens_return_at_the_rate() {
    let weir = Installation::new();
    let server = Server::start(&weir);
    let costing = |cost: u64| ask(&server, &with(hourly("token_bucket", "a", 10), "cost", cost));
    assert_eq!(costing(7)["remaining"], 3);
    let denial = costing(5);
    assert_eq!((&denial["remaining"], hours(&denial["retry_after_ms"])), (&json!(3), 2));
    assert_eq!(costing(3)["allow"], true);

    let (quick, start_ms) =
        (with(with(hourly("token_bucket", "a", 2), "per_seconds", 1), "rate", 3), now_ms());
    for _ in 0..5 {
        eventually("a token", || (ask(&server, &quick)["allow"] == true).then_some(()));
    }
    assert!(now_ms() - start_ms >= 1000, "three tokens came back in under a second");
}

#[test]
fn a_throttled_network_is_denied_without_taking_a_token() {
    for (weir, mut redis) in on_each_redis() {
        let (server, group) = (Server::start(&weir), rand::random_range(1..=u16::MAX));
        let request = with(hourly("token_bucket", &weir.prefix, 1), "ip", format!("2001:db8:1:{group:x}::7"));
        let throttle = format!("throttle:2001:db8:1:{group:x}::/64");
        redis::cmd("SET").arg(&throttle).arg("{}").arg("PX").arg(2 * HOUR_MS).exec(&mut *redis).unwrap();
        let denial = ask(&server, &request);
        assert_eq!((&denial["reason"], hours(&denial["retry_after_ms"])), (&json!("throttled"), 2));
        redis::cmd("DEL").arg(&throttle).exec(&mut *redis).unwrap();
        assert_eq!(ask(&server, &request)["allow"], true);
    }
}

#[test]
fn bad_input_and_a_silent_redis_never_allow() {
    let (mut weir, (_listener, silent)) = (Installation::new(), silent_port());
    weir.set("redis_url", format!("redis://{silent}"));
    let (server, request) = (Server::start(&weir), hourly("leaky_bucket", "a", 10));
    for (name, value, expected, mention) in [
        ("algorithm", json!("sieve"), 400, "`algorithm`"),
        ("key", json!("k".repeat(1025)), 400, "`key`"),
        ("per_seconds", Value::Null, 400, "`per_seconds` is required"),
        ("rate", json!(0.5), 400, "`rate`"),
        ("capacity", json!(1000), 400, "31 days"),
        ("cost", json!(11), 400, "from 1 to 10"),
        ("ip", json!("nowhere"), 400, "`ip`"),
        ("cost", json!(1), 503, "Redis is unavailable"),
    ] {
        let (status, answer) = server.post("/v1/limits/check", &with(request.clone(), name, value));
        assert_eq!((status, &answer["allow"]), (expected, &json!(false)), "{answer}");
        assert_mentions(answer["error"].as_str().unwrap(), &[mention]);
    }
}
