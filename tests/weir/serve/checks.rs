//! Checks of a user's own, their stored decisions, and the claims of release 0.1.

use redis::Commands;
use serde_json::{Value, json};

use super::{AWKWARD, Server, claim, escaped, on_each_redis};
use crate::checks::twin;
use crate::live::proxy::Proxy;
use crate::support::services::Installation;
use crate::support::{assert_mentions, eventually, now_ms, time_ms};

fn await_decisions(server: &Server, query: &str, count: usize) -> Vec<Value> {
    eventually("the decisions", || {
        Some(server.rows(&format!("/v1/decisions?limit=1000&{query}"))).filter(|rows| rows.len() >= count)
    })
}

#[test]
fn redis_decides_as_the_twin_does() {
    for (seed, (weir, _)) in on_each_redis().into_iter().enumerate() {
        weir.write("checks/twin.sql", twin::CHECK).succeeds("migrate checks/twin.sql");
        let (server, mut requests) = (Server::ready(&weir), twin::requests(&weir.prefix, seed as u64, 400));
        let answers = Vec::from_iter(requests.iter().map(|request| {
            std::thread::sleep(std::time::Duration::from_millis(request["n"].as_u64().unwrap() % 4 * 6));
            server.post("/v1/checks/twin", request).1
        }));
        for decision in await_decisions(&server, "check=twin", requests.len()) {
            requests[decision["inputs"]["n"].as_u64().unwrap() as usize]["ts"] =
                decision["decided_at"].clone();
        }
        twin::assert_agrees(&requests, &answers);
    }
}

#[test]
fn a_limit_across_users_holds_under_races_and_each_check_has_its_own_state() {
    const CARDS: &str = "
        CREATE TABLE r (id BIGINT NOT NULL PRIMARY KEY, device TEXT NOT NULL, card TEXT NOT NULL) WITH (connector = 'request');
        SELECT CASE WHEN count(DISTINCT card) OVER (PARTITION BY device ORDER BY ts RANGE INTERVAL '1 hour' PRECEDING)
                         BETWEEN 4 AND 1000 THEN 'cards' END AS reason FROM r;";
    for (weir, _) in on_each_redis() {
        let names = ["a", "b"].map(|name| format!("{name}_{}", weir.prefix.trim_end_matches('.')));
        for name in &names {
            weir.write(&format!("checks/{name}.sql"), CARDS);
        }
        let servers = [Server::ready(&weir), Server::ready(&weir)];
        for name in &names {
            let allowed = std::thread::scope(|scope| {
                let asks = Vec::from_iter((0..40).map(|id| {
                    let (server, request) =
                        (&servers[id % 2], json!({"id": id, "device": "d", "card": id.to_string()}));
                    scope.spawn(move || server.post(&format!("/v1/checks/{name}"), &request))
                }));
                let answers = asks.into_iter().map(|ask| ask.join().unwrap());
                answers
                    .filter(|(status, answer)| {
                        assert_eq!(*status, 200, "{answer}");
                        answer["allow"] == true
                    })
                    .count()
            });
            assert_eq!(allowed, 3);
        }
    }
}

#[test]
fn a_window_without_a_start_counts_for_ever() {
    let check = "
        CREATE TABLE r (id BIGINT NOT NULL PRIMARY KEY, amount BIGINT) WITH (connector = 'request');
        SELECT CASE WHEN sum(amount) OVER () > 10 THEN 'sum' WHEN count(*) OVER () > 5 THEN 'count' END AS reason FROM r;";
    let weir = Installation::new();
    let server = Server::ready(weir.write("checks/ever.sql", check));
    let amounts = [Some(4), Some(0), Some(7), None, Some(6), Some(1), Some(0), Some(0)];
    let answers = Vec::from_iter(
        amounts
            .iter()
            .enumerate()
            .map(|(id, amount)| server.post("/v1/checks/ever", &json!({"id": id, "amount": amount})).1),
    );
    assert_eq!(
        Vec::from_iter(answers.iter().map(|answer| &answer["reason"])),
        ["ok", "ok", "sum", "ok", "ok", "sum", "ok", "count"]
    );
    assert!(answers.iter().all(|answer| answer["retry_at"].is_null()));
    assert_eq!(server.get("/v1/checks/ever").0, 405);
}

#[test]
fn a_check_reads_a_lookup_table_and_fails_closed() {
    let weir = Installation::new();
    let check = "
        CREATE TABLE r (id BIGINT NOT NULL PRIMARY KEY, who TEXT NOT NULL, parts BIGINT) WITH (connector = 'request');
        CREATE TABLE limits (key TEXT METADATA FROM 'key' PRIMARY KEY, most BIGINT)
        WITH (connector = 'redis', address = '${redis_url}', format = 'json', type = 'lookup');
        SELECT CASE WHEN 100 / parts > most THEN 'over' END AS reason FROM r LEFT JOIN limits ON limits.key = concat('limit:', who);";
    weir.redis().set::<_, _, ()>("limit:u", r#"{"most": 30}"#).unwrap();
    let server = Server::ready(weir.write("checks/own.sql", check));
    let ask = |id: u64, who: &str, parts: u64| {
        let (status, answer) = server.post("/v1/checks/own", &json!({"id": id, "who": who, "parts": parts}));
        (status, answer["allow"] == true)
    };
    assert_eq!(
        [ask(1, "u", 2), ask(2, "u", 4), ask(3, "other", 1), ask(4, "u", 0)],
        [(200, false), (200, true), (200, true), (422, false)]
    );
    let (status, answer) = server.post("/v1/checks/owm", &json!({}));
    assert_eq!((status, &answer["allow"]), (404, &json!(false)));
    assert_mentions(&answer.to_string(), &["own"]);
}

#[test]
fn decisions_wait_for_clickhouse_and_can_be_searched_and_counted() {
    let mut weir = Installation::new();
    weir.succeeds("migrate checks/reward.sql");
    let (proxy, url) = Proxy::before(&weir.clickhouse_url);
    weir.set("clickhouse_url", url);
    let server = Server::ready(&weir);
    proxy.is_down.store(true, std::sync::atomic::Ordering::SeqCst);
    for (user, op) in [(AWKWARD, 1), (AWKWARD, 2), (AWKWARD, 2), ("plain", 1)] {
        server.check(&claim(user, "spin", op, 10));
    }
    server.process.await_log("wait to be stored");
    proxy.is_down.store(false, std::sync::atomic::Ordering::SeqCst);
    assert_eq!(await_decisions(&server, "check=reward", 3).len(), 3);
    let denied = server.rows(&format!("/v1/decisions?allow=false&search={}", escaped(AWKWARD)));
    assert_eq!(
        (denied.len(), &denied[0]["reason"], &denied[0]["inputs"]["user_id"]),
        (1, &json!("too_frequent"), &json!(AWKWARD))
    );
    assert_eq!(server.rows("/v1/decisions?search=plain").len(), 1);
    assert_mentions(
        &server.get("/metrics").1,
        &[
            "outcome=\"denied\",reason=\"too_frequent\"} 1",
            "weir_check_repeats_total{check=\"reward\"} 1",
            "weir_check_seconds_count{check=\"reward\"} 4",
        ],
    );
}

/// The keys are as release 0.1 left them after allowing 1,439,000 for `spin`, and denying a second claim.
#[test]
fn claims_of_release_0_1_keep_their_answers_and_still_count() {
    for (weir, mut redis) in on_each_redis() {
        let (user, at_ms) = (&weir.prefix, now_ms() - 1000);
        let prefix = format!("claims:v1:{}:{{restrict:user:{user}}}", user.len());
        let mut stored = redis::pipe();
        stored.pset_ex(format!("{prefix}:answer:4:spin:1"), "1439000 ok 0", 600_000);
        stored.pset_ex(
            format!("{prefix}:answer:4:spin:2"),
            format!("5 too_frequent {}", at_ms + 60_000),
            600_000,
        );
        stored.rpush(format!("{prefix}:tag:spin"), at_ms);
        stored.rpush(format!("{prefix}:earned"), format!("{at_ms} 1439000 1439000"));
        stored.cmd_iter().for_each(|command| command.exec(&mut *redis).unwrap());
        let server = Server::ready(&weir);
        assert_eq!(server.check(&claim(user, "quiz", 1, 1001))["reason"], "daily_cap");
        assert_eq!(server.check(&claim(user, "spin", 1, 1_439_000))["reason"], "ok");
        assert_eq!(server.post("/v1/risk/check", &claim(user, "spin", 1, 7)).0, 409);
        for op in [2, 3] {
            let answer = server.check(&claim(user, "spin", op, 5));
            assert_eq!(
                (&answer["reason"], time_ms(&answer["retry_at"])),
                (&json!("too_frequent"), at_ms + 60_000)
            );
        }
        assert_eq!(server.check(&claim(user, "quiz", 2, 1000))["reason"], "ok");
        assert_eq!(server.check(&claim(user, "read", 1, 1))["reason"], "daily_cap");
    }
}
