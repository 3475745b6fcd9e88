//! Open breakers, and degrading a service by hand.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use super::console::browse;
use super::{AWKWARD, Server, escaped, on_each_redis};
use crate::live::proxy::Proxy;
use crate::support::services::Installation;
use crate::support::{now_ms, time_ms};

/// Runs the pipeline from the start on all failures so far. They open a breaker for ten minutes.
fn fail(weir: &Installation, services: &[&str]) {
    let ts = now_ms() - 60_000;
    let call = |service| json!({"ts": ts, "service": service, "success": false, "latency_ms": 5}).to_string();
    weir.produce("service_calls", services.iter().flat_map(|service| vec![(0, call(service)); 50]));
    weir.succeeds(
        "run pipelines/circuit_breakers.sql --until-caught-up --start-over --set breaker_open_seconds=600",
    );
}

fn decision(service: &str, decision: &str, seconds: Option<u64>) -> Value {
    json!({"service": service, "decision": decision, "seconds": seconds, "reviewer": "on call"})
}

#[test]
fn the_pipeline_neither_shortens_a_degradation_nor_undoes_a_restoration() {
    for (weir, mut redis) in on_each_redis() {
        weir.succeeds("migrate pipelines/circuit_breakers.sql");
        let (server, [chosen, failing]) =
            (Server::ready(&weir), ["a", "b"].map(|name| format!("{}{name}{AWKWARD}", weir.prefix)));
        let (status, review) = server.post("/v1/breakers", &decision(&chosen, "degrade", Some(3600)));
        assert_eq!((status, time_ms(&review["through"])), (201, time_ms(&review["reviewed_at"]) + 3_600_000));
        assert_eq!(server.rows("/v1/breakers").len(), 1);
        fail(&weir, &[&chosen, &failing]);
        let open = server.rows("/v1/breakers");
        let causes =
            Vec::from_iter(open.iter().map(|row| json!([row["service"], row["rule"], row["failures"]])));
        assert_eq!(causes, [json!([chosen, "manual", null]), json!([failing, "failure_count", 50])]);
        let expiry = redis::cmd("PEXPIRETIME").arg(format!("breaker:{chosen}")).query(&mut *redis);
        assert_eq!(expiry, Ok(time_ms(&review["through"])));
        assert_eq!(server.rows(&format!("/v1/breakers?service={}", escaped(&failing))), open[1..]);

        for (service, status) in [(&chosen, 201), (&failing, 201), (&failing, 404)] {
            assert_eq!(server.post("/v1/breakers", &decision(service, "restore", None)).0, status);
        }
        fail(&weir, &[]);
        assert!(server.rows("/v1/breakers").is_empty());
        let reviews = server.rows("/v1/reviews?subject_type=service&order=asc");
        assert_eq!(
            Vec::from_iter(reviews.iter().map(|row| &row["decision"])),
            ["degrade", "restore", "restore"]
        );
    }
}

#[test]
fn nothing_is_degraded_on_bad_input_or_without_a_record() {
    let mut weir = Installation::new();
    weir.succeeds("migrate pipelines/circuit_breakers.sql");
    let (proxy, url) = Proxy::before(&weir.clickhouse_url);
    weir.set("clickhouse_url", url);
    let server = Server::ready(&weir);
    for (kind, seconds) in
        [("degrade", None), ("degrade", Some(604_801)), ("restore", Some(1)), ("lift", None)]
    {
        assert_eq!(server.post("/v1/breakers", &decision("pay", kind, seconds)).0, 400, "{kind} {seconds:?}");
    }
    proxy.is_down.store(true, Ordering::SeqCst);
    assert_eq!(server.post("/v1/breakers", &decision("pay", "degrade", Some(60))).0, 503);
    assert!(server.rows("/v1/breakers?service=pay").is_empty());
}

#[test]
fn an_operator_degrades_one_service_and_restores_another_in_the_console() {
    let weir = Installation::new();
    weir.succeeds("migrate pipelines/circuit_breakers.sql");
    fail(&weir, &["payments"]);
    browse("degrade.js", &Server::ready(&weir).url, &[AWKWARD, "payments"]);
    assert_eq!(
        redis::cmd("KEYS").arg("breaker:*").query(&mut weir.redis()),
        Ok(vec![format!("breaker:{AWKWARD}")])
    );
    let left_s: i64 = redis::cmd("TTL").arg(format!("breaker:{AWKWARD}")).query(&mut weir.redis()).unwrap();
    assert!((1801..=7200).contains(&left_s), "{left_s}");
}
