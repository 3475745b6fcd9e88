//! The shipped pipelines write their restrictions again, with the server running and a lift in place.

use serde_json::json;

use super::Server;
use super::restoring::{alert, lift, restricting};
use crate::support::services::{Installation, OwnServices, tell_redis};
use crate::support::{eventually, now_ms};

const RUN: &str = "run pipelines/login_anomalies.sql pipelines/risk_checks.sql";

/// Enough to fall on every shard.
fn users(kind: &str) -> Vec<String> {
    (0..9).map(|number| format!("{kind}{number}")).collect()
}

fn heals(weir: &Installation, flush: impl Fn()) {
    let (roaming, greedy, lifted) = (users("roaming"), users("greedy"), users("lifted"));
    weir.succeeds("migrate pipelines/login_anomalies.sql pipelines/risk_checks.sql");
    // The last event of each topic closes the windows of those before it.
    let (then_ms, now_ms) = (now_ms() - 300_000, now_ms());
    let login = |ts: i64, user: &str, ip: String| {
        (0, json!({"ts": ts, "user_id": user, "ip": ip, "success": true}).to_string())
    };
    let reward = |ts: i64, user: &str, amount: u64| {
        (0, json!({"ts": ts, "tag": "spin", "op_id": "1", "user_id": user, "amount": amount}).to_string())
    };
    for (number, user) in roaming.iter().enumerate() {
        weir.produce("logins", (1..=4).map(|host| login(then_ms, user, format!("10.0.{number}.{host}"))));
    }
    weir.produce("logins", [login(now_ms, "calm", "10.1.0.1".to_owned())]);
    weir.produce("rewards", greedy.iter().chain(&lifted).map(|user| reward(then_ms, user, 2_000_000)));
    weir.produce("rewards", [reward(now_ms, "calm", 1)]);

    let (server, pipelines) = (Server::ready(weir), weir.start(RUN));
    let restricted =
        || weir.select("SELECT DISTINCT subject FROM alerts_view WHERE restrict_until > now()").len();
    eventually("the alerts", || (restricted() == 27).then_some(()));
    lifted.iter().for_each(|user| lift(&server, user));
    let assert_healed = || {
        for (users, reason) in [(&roaming, "user_restricted"), (&greedy, "user_restricted"), (&lifted, "ok")]
        {
            users.iter().for_each(|user| assert_eq!(server.reason_for(user), reason, "{user}"));
        }
    };
    flush();
    assert_healed();

    // From here on only the pipelines know, and a new process must find it in its checkpoint.
    pipelines.stop();
    for table in ["login_alerts", "risk_alerts"] {
        weir.database().execute(&format!("TRUNCATE TABLE {table}"), &[]).unwrap();
    }
    let pipelines = weir.start(RUN);
    pipelines.await_ready();
    flush();
    let is_restricted = |user: &String| server.reason_for(user) == "user_restricted";
    eventually("the pipelines to write again", || {
        roaming.iter().chain(&greedy).all(is_restricted).then_some(())
    });
    assert_healed();
    pipelines.stop();
}

#[test]
fn an_emptied_server_gets_its_restrictions_back_without_the_lifted_ones() {
    let weir = Installation::new();
    heals(&weir, || tell_redis(&weir.redis_url, "FLUSHDB"));

    tell_redis::<()>(&weir.redis_url, "DEL restrict:user:greedy0");
    weir.succeeds(&format!("{RUN} --until-caught-up"));
    assert!(
        !tell_redis::<bool>(&weir.redis_url, "EXISTS restrict:user:greedy0"),
        "a restart wrote it all again"
    );
}

#[test]
fn so_does_an_emptied_shard() {
    let (mut weir, services) = (Installation::new(), OwnServices::up(&["redis-cluster"]));
    let nodes = services.variable("WEIR_TEST_REDIS_CLUSTER");
    weir.set("redis_url", &nodes);
    heals(&weir, || tell_redis(nodes.split(',').nth(2).unwrap(), "FLUSHALL"));
}

#[test]
fn a_lift_that_comes_back_second_uncovers_a_shorter_restriction_that_only_the_pipeline_knows() {
    let (weir, start_ms) = (restricting(), now_ms() - 60_000);
    let (server, pipeline) = (Server::ready(&weir), weir.start("run restrict.sql"));
    let await_expiry = |expiry_ms: i64| {
        let expiry = || tell_redis::<i64>(&weir.redis_url, "PEXPIRETIME restrict:user:u");
        eventually("the restriction", || (expiry() == expiry_ms).then_some(()));
    };
    let (long_ms, short_ms) = (start_ms + 24 * 3_600_000, start_ms + 1000 + 3_600_000);
    weir.produce("given", [alert("user", "u", start_ms, 24)]);
    await_expiry(long_ms);
    lift(&server, "u");
    weir.produce("given", [alert("user", "u", start_ms + 1000, 1)]);
    await_expiry(short_ms);
    eventually("the history", || (weir.select("SELECT * FROM risk_alerts").len() == 2).then_some(()));
    weir.database().execute("TRUNCATE TABLE risk_alerts", &[]).unwrap();

    drop(server);
    tell_redis::<()>(&weir.redis_url, "FLUSHDB");
    await_expiry(long_ms);
    let _server = Server::ready(&weir);
    await_expiry(short_ms);
    pipeline.stop();
}
