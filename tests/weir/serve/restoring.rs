//! Restrictions, lifts and breakers after Redis has been emptied.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use super::reviews::{RESTRICT, review};
use super::{AWKWARD, Server, claim};
use crate::live::proxy::Proxy;
use crate::support::services::{Installation, OwnServices, tell_redis};
use crate::support::{assert_mentions, eventually, now_ms};

pub fn restricting() -> Installation {
    let weir = Installation::new();
    weir.write("restrict.sql", RESTRICT).succeeds("migrate restrict.sql");
    weir
}

pub fn alert(kind: &str, subject: &str, window_end_ms: i64, hours: i64) -> (i32, String) {
    let alert = json!({"window_end": window_end_ms, "rule": "some", "subject_type": kind, "subject": subject,
                       "value": 1, "restrict_until": window_end_ms + hours * 3_600_000});
    (0, alert.to_string())
}

pub fn lift(server: &Server, user: &str) {
    eventually("the lift", || {
        (server.post("/v1/reviews", &review(user, "lift", None)).0 == 201).then_some(())
    });
}

/// Enough to fall on every shard.
fn users(kind: &str) -> Vec<String> {
    Vec::from_iter((0..9).map(|number| format!("{kind}{number}")).chain([format!("{kind}{AWKWARD}")]))
}

fn restores_without_a_pipeline(weir: &Installation, flush: impl Fn()) {
    let (held, lifted, again) = (users("held"), users("lifted"), users("again"));
    let start_ms = now_ms() - 60_000;
    weir.produce(
        "given",
        [&held, &lifted, &again].into_iter().flatten().map(|user| alert("user", user, start_ms, 24)),
    );
    weir.produce("given", held.iter().map(|device| alert("device", device, start_ms, 24)));
    weir.succeeds("run restrict.sql --until-caught-up");
    let servers = [Server::ready(weir), Server::ready(weir)];
    lifted.iter().chain(&again).for_each(|user| lift(&servers[0], user));
    weir.produce("given", again.iter().map(|user| alert("user", user, start_ms + 1000, 1)));
    weir.succeeds("run restrict.sql --until-caught-up --start-over");
    for (service, seconds) in [("open", Some(600)), ("closed", Some(600)), ("closed", None)] {
        let decision = if seconds.is_some() { "degrade" } else { "restore" };
        let decision =
            json!({"service": service, "decision": decision, "seconds": seconds, "reviewer": "on call"});
        assert_eq!(servers[0].post("/v1/breakers", &decision).0, 201);
    }
    let answers =
        |server: &Server| (server.json("/v1/restrictions?user_id=again0"), server.rows("/v1/breakers"));
    let before = answers(&servers[0]);
    assert_eq!((&before.0["restricted"], before.1.len()), (&json!(true), 1));
    let assert_restored = |server: &Server| {
        for device in &held {
            let mut claim = claim("innocent", "spin", rand::random::<u64>(), 1);
            claim["device_id"] = device.as_str().into();
            assert_eq!(server.eventual_reason(&claim), "device_restricted");
        }
        for (users, reason) in [(&held, "user_restricted"), (&again, "user_restricted"), (&lifted, "ok")] {
            users.iter().for_each(|user| assert_eq!(server.reason_for(user), reason, "{user}"));
        }
        assert_eq!(answers(server), before);
    };

    flush();
    servers.iter().for_each(assert_restored);

    // With no server running, a pipeline writes the lifted restrictions again.
    drop(servers);
    flush();
    weir.succeeds("run restrict.sql --until-caught-up --start-over");
    let server = Server::start(weir);
    assert_restored(&server);
    weir.succeeds("run restrict.sql --until-caught-up --start-over");
    assert_restored(&server);
}

#[test]
fn a_server_is_restored_from_the_history() {
    let weir = restricting();
    restores_without_a_pipeline(&weir, || tell_redis(&weir.redis_url, "FLUSHDB"));
}

#[test]
fn one_shard_of_a_cluster_is_restored_from_the_history() {
    let (mut weir, services) = (restricting(), OwnServices::up(&["redis-cluster"]));
    let nodes = services.variable("WEIR_TEST_REDIS_CLUSTER");
    weir.set("redis_url", &nodes);
    restores_without_a_pipeline(&weir, || tell_redis(nodes.split(',').nth(1).unwrap(), "FLUSHALL"));
}

#[test]
fn a_certain_loss_waits_for_clickhouse_and_a_new_installation_does_not() {
    let mut weir = restricting();
    weir.produce("given", [alert("user", "held", now_ms(), 1)]);
    weir.succeeds("run restrict.sql --until-caught-up");
    let (proxy, url) = Proxy::before(&weir.clickhouse_url);
    weir.set("clickhouse_url", url);
    weir.set("serve_restore_wait_seconds", 0);
    proxy.is_down.store(true, Ordering::SeqCst);
    let server = Server::ready(&weir);
    assert_eq!([server.reason_for("held"), server.reason_for("other")], ["user_restricted", "ok"]);
    drop(server);

    proxy.is_down.store(false, Ordering::SeqCst);
    tell_redis::<()>(&weir.redis_url, "DEL restored:v1");
    let server = Server::ready(&weir);
    proxy.is_down.store(true, Ordering::SeqCst);
    tell_redis::<()>(&weir.redis_url, "FLUSHDB");
    let assert_refuses = |server: &Server| {
        let refusal: Value = eventually("the reason to name ClickHouse", || {
            let (status, refusal) = server.post("/v1/risk/check", &claim("held", "spin", 1, 1));
            assert_eq!((status, &refusal["allow"]), (503, &json!(false)));
            refusal.to_string().contains("ClickHouse").then_some(refusal)
        });
        assert_mentions(refusal["error"].as_str().unwrap(), &["lost restrictions"]);
        for path in ["/v1/restrictions?user_id=held", "/v1/breakers?service=any", "/ready"] {
            assert_eq!(server.get(path).0, 503, "{path}");
        }
    };
    assert_refuses(&server);
    drop(server);
    let server = Server::start(&weir);
    assert_refuses(&server);
    proxy.is_down.store(false, Ordering::SeqCst);
    assert_eq!(server.reason_for("held"), "user_restricted");
}

/// `RESTRICTIONS=100000` with `--nocapture` measures a large one.
#[test]
fn many_restrictions_come_back_with_the_pipeline_running_or_not() {
    let services = OwnServices::up(&["redis", "redis-cluster"]);
    for name in ["WEIR_REDIS_URL", "WEIR_TEST_REDIS_CLUSTER"] {
        measure_restoring(&services.variable(name));
    }
}

fn measure_restoring(nodes: &str) {
    let count: usize = std::env::var("RESTRICTIONS").map_or(1000, |count| count.parse().unwrap());
    let (mut weir, start_ms) = (restricting(), now_ms());
    weir.set("redis_url", nodes);
    let nodes = Vec::from_iter(nodes.split(','));
    let (server, pipeline) = (Server::ready(&weir), weir.start("run restrict.sql"));
    weir.produce("given", (0..count).map(|user| alert("user", &user.to_string(), start_ms, 24)));
    let stored = || weir.select("SELECT count() AS n FROM risk_alerts")[0]["n"] == count;
    eventually("the alerts to be stored", || stored().then_some(()));
    let held_by = |node: &&str| tell_redis::<usize>(node, "EVAL return(#redis.call('KEYS','restrict:*')) 0");
    let held = || nodes.iter().map(held_by).sum::<usize>();
    eventually("the restrictions", || (held() == count).then_some(()));
    let measure = |how: &str| {
        nodes.iter().for_each(|node| tell_redis(node, "FLUSHALL"));
        let flushed_ms = now_ms();
        assert_eq!(server.reason_for(&(count - 1).to_string()), "user_restricted");
        eventually("all of them", || (held() == count).then_some(()));
        println!(
            "{count} restrictions on {} nodes, {how}: back after {} ms",
            nodes.len(),
            now_ms() - flushed_ms
        );
    };
    measure("pipeline running");
    pipeline.stop();
    measure("pipeline stopped");
}
