//! The server on a Redis with TLS and permissions, with hidden shards, restarted, full, or a replica.

use std::sync::atomic::Ordering;

use axum::Router;
use serde_json::json;

use super::{Server, claim};
use crate::live::proxy::Proxy;
use crate::support::eventually;
use crate::support::services::{GuardedRedis, Installation, OwnServices, stand_in, tell_redis, variable};

#[test]
fn the_documented_user_suffices_over_tls() {
    for redis in GuardedRedis::both() {
        let (mut weir, admin) = (Installation::new(), &redis.admin_url);
        let name = weir.prefix.clone();
        weir.succeeds("migrate pipelines/circuit_breakers.sql");
        weir.set("redis_url", redis.documented_user("weir-serve", &name, "*"));
        let distrustful = Server::start(&weir);
        assert_eq!(distrustful.get("/ready").0, 503);
        distrustful.process.await_log("SSL_CERT_FILE");

        weir.environment.push(("SSL_CERT_FILE".to_owned(), variable("WEIR_TEST_REDIS_CA")));
        weir.set("warm_origin", stand_in(Router::new().fallback(async || "page")));
        weir.set("warm_path_prefixes", "/");
        weir.set("daily_window_seconds", 1);
        weir.set("frequency_window_seconds", 1);
        let server = Server::ready(&weir);
        // Claims that lapse while later ones still count take every branch of the script.
        let mut op = 0;
        eventually("a second claim of one tag", || {
            op += 1;
            server.check(&claim(&name, &format!("other {op}"), op, 1));
            (server.check(&claim(&name, "spin", op, 1))["allow"] == true && op > 1).then_some(())
        });
        let limit = json!({"algorithm": "token_bucket", "key": name, "capacity": 1, "rate": 1, "per_seconds": 1, "ip": "192.0.2.1"});
        assert_eq!(server.post("/v1/limits/check", &limit).1["allow"], true);
        for mut decision in [json!({"decision": "degrade", "seconds": 60}), json!({"decision": "restore"})] {
            (decision["service"], decision["reviewer"]) = (name.clone().into(), "on call".into());
            assert_eq!(server.post("/v1/breakers", &decision).0, 201);
        }
        tell_redis::<()>(admin, &format!("ZADD hot:top 1 /{name}"));
        for replicas in 1..=2 {
            tell_redis::<()>(
                admin,
                &format!("SET hot:key:/{name} {}", json!({"key": format!("/{name}"), "replicas": replicas})),
            );
            let copy = format!("EXISTS cache:v1:{}:/{name}", replicas - 1);
            eventually("a copy", || tell_redis::<bool>(admin, &copy).then_some(()));
        }
        let log = server.process.stop();
        assert!(!log.contains("Redis at") && !log.contains("+info"), "{log}");
    }
}

#[test]
fn a_user_without_info_and_wait_still_checks_and_is_told_what_to_add() {
    let ([redis, _], mut weir) = (GuardedRedis::both(), Installation::new());
    let name = weir.prefix.clone();
    weir.set("redis_url", redis.documented_user("weir-serve", &name, "*") + "/1");
    tell_redis::<()>(&redis.admin_url, &format!("ACL SETUSER {name} +select -info -wait"));
    weir.environment.push(("SSL_CERT_FILE".to_owned(), variable("WEIR_TEST_REDIS_CA")));
    let server = Server::ready(&weir);
    assert_eq!(server.check(&claim(&name, "spin", 1, 1))["reason"], "ok");
    server.process.await_log("Add +info +wait");
}

#[test]
fn restrictions_hold_on_shards_behind_one_endpoint() {
    let (mut weir, shard) = (Installation::new(), variable("WEIR_TEST_REDIS_ONE_SHARD"));
    let (proxy, url) = Proxy::before(&shard);
    proxy.hides_cluster.store(true, Ordering::SeqCst);
    weir.set("redis_url", url);
    tell_redis::<()>(&shard, &format!("SET restrict:device:{} banned", weir.prefix));
    let server = Server::ready(&weir);
    for (device, reason) in [(weir.prefix.as_str(), "device_restricted"), ("clean", "ok")] {
        let mut claim = claim(&weir.prefix, "spin", device, 1);
        claim["device_id"] = device.into();
        assert_eq!(server.check(&claim)["reason"], reason);
    }
}

#[test]
fn checks_outlive_a_restart_and_a_failover_and_a_full_redis_is_not_ready() {
    let servers = [(); 2].map(|()| OwnServices::up(&["redis"]));
    let [first, second] = servers.each_ref().map(|server| server.variable("WEIR_REDIS_URL"));
    let follow = |primary: &str| format!("REPLICAOF 127.0.0.1 {}", primary.rsplit(':').next().unwrap());
    tell_redis::<()>(&first, &follow(&second));
    let mut weir = Installation::new();
    weir.set("redis_url", format!("{first},{second}"));
    let server = Server::ready(&weir);
    let reason = |user: &str, op: i32| server.eventual_reason(&claim(user, "spin", op, 1));
    assert_eq!(reason("a", 1), "ok");

    servers[1].script(&["kill", "redis"]);
    servers[1].script(&["start", "redis"]);
    assert_eq!(reason("a", 2), "too_frequent");

    tell_redis::<()>(&first, "REPLICAOF NO ONE");
    tell_redis::<()>(&second, &follow(&first));
    assert_eq!(reason("b", 1), "ok");

    for (max_memory, status) in [(1, 503), (0, 200)] {
        tell_redis::<()>(&first, &format!("CONFIG SET maxmemory {max_memory}"));
        assert_eq!(server.get("/ready").0, status);
    }
}
