//! Pipelines and the server behind a real Sentinel.

use serde_json::json;

use super::restoring::{alert, lift, restricting};
use super::{Server, claim};
use crate::support::services::{Installation, OwnServices, tell_redis};
use crate::support::{assert_mentions, eventually, now_ms};

/// Copies what a lookup finds for each alert's subject.
const LOOK_UP: &str = "
    CREATE TABLE given (subject TEXT) WITH (
      connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'given', format = 'json');
    CREATE TEMPORARY TABLE plans (key TEXT METADATA FROM 'key' PRIMARY KEY, plan TEXT)
      WITH (connector = 'redis', address = '${redis_url}', format = 'json');
    CREATE TABLE found WITH (connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'found', format = 'json');
    INSERT INTO found SELECT plan FROM given JOIN plans ON concat('plan:', subject) = key;";

struct Watched {
    services: OwnServices,
    /// Its first Sentinel is down.
    url: String,
    sentinel: String,
    primary: String,
    replica: String,
}

impl Watched {
    fn up() -> Self {
        let services = OwnServices::up(&["redis-sentinel"]);
        let servers = services.variable("WEIR_TEST_REDIS_WATCHED");
        let (primary, replica) = servers.split_once(',').unwrap();
        let url = services.variable("WEIR_TEST_REDIS_SENTINEL").replace('@', "@127.0.0.1:1,");
        Self {
            url: format!("{url}/3?sentinel_password=sentinel%2Dsecret"),
            sentinel: services.variable("WEIR_TEST_REDIS_SENTINEL_ITSELF"),
            primary: format!("{primary}/3"),
            replica: format!("{replica}/3"),
            services,
        }
    }

    fn script(&self, action: &str, server: &str) {
        let port = server.rsplit(':').next().unwrap().trim_end_matches("/3");
        self.services.script(&[action, "redis-sentinel", &format!("redis-{port}")]);
    }
}

#[test]
fn a_failover_that_loses_restrictions_and_a_lift_is_made_good() {
    let (mut weir, redis) = (restricting(), Watched::up());
    weir.set("redis_url", &redis.url);
    weir.write("look_up.sql", LOOK_UP).succeeds("migrate look_up.sql");
    let (server, pipelines) = (Server::ready(&weir), weir.start("run restrict.sql look_up.sql"));
    let restrict = |user: &str, server: &str| {
        weir.produce("given", [alert("user", user, now_ms(), 1)]);
        eventually("a restriction", || {
            tell_redis::<bool>(server, &format!("EXISTS restrict:user:{user}")).then_some(())
        });
    };
    restrict("lifted", &redis.replica);

    // Sentinel promotes no replica that has been cut off for ten times this long.
    tell_redis::<()>(&redis.sentinel, "SENTINEL SET weir down-after-milliseconds 60000");
    tell_redis::<()>(&redis.replica, "CONFIG SET masterauth wrong");
    tell_redis::<()>(&redis.replica, "CLIENT KILL TYPE master");
    restrict("lost", &redis.primary);
    lift(&server, "lifted");
    eventually("the history", || (weir.select("SELECT * FROM risk_alerts").len() == 2).then_some(()));
    let exists = |user| tell_redis::<bool>(&redis.replica, &format!("EXISTS restrict:user:{user}"));
    assert_eq!([exists("lifted"), exists("lost")], [true, false]);

    // The old primary stays up, and takes writes for a while yet.
    tell_redis::<()>(&redis.sentinel, "SENTINEL FAILOVER weir");
    eventually("the new primary to be restored", || {
        assert_eq!([server.reason_for("lifted"), server.reason_for("lost")], ["ok", "user_restricted"]);
        (exists("lost") && !exists("lifted")).then_some(())
    });
    tell_redis::<()>(&redis.replica, r#"SET plan:later {"plan":"gold"}"#);
    restrict("later", &redis.replica);
    assert_eq!(weir.await_rows("found", 1), [json!({"plan": "gold"})]);

    // Without any Sentinel, the primary stays in use.
    redis.services.script(&["kill", "redis-sentinel", "sentinel"]);
    restrict("last", &redis.replica);
    assert_eq!(server.reason_for("last"), "user_restricted");
    assert!(!(pipelines.stop() + &server.process.stop()).contains("secret"));
}

#[test]
fn a_claim_is_allowed_only_once_a_replica_has_it_and_so_outlives_the_primary() {
    let (mut weir, redis) = (Installation::new(), Watched::up());
    weir.set("redis_url", &redis.url);
    let server = Server::ready(&weir);
    weir.set("serve_claim_replicas", 0);
    let careless = Server::ready(&weir);
    redis.script("freeze", &redis.replica);
    for _ in 0..2 {
        let (status, refusal) = server.post("/v1/risk/check", &claim("u", "spin", 1, 1));
        assert_eq!((status, &refusal["allow"]), (503, &json!(false)));
        assert_mentions(refusal["error"].as_str().unwrap(), &["replicas"]);
    }
    assert_eq!(careless.check(&claim("other", "spin", 1, 1))["reason"], "ok");
    redis.script("thaw", &redis.replica);
    assert_eq!(server.eventual_reason(&claim("u", "spin", 1, 1)), "ok");

    redis.script("kill", &redis.primary);
    assert_eq!(server.eventual_reason(&claim("u", "spin", 2, 1)), "too_frequent");
}

#[test]
fn a_number_of_replicas_is_demanded_of_a_server_and_of_a_cluster() {
    for (mut weir, _) in super::on_each_redis() {
        weir.set("serve_claim_replicas", 1);
        let (status, refusal) =
            Server::ready(&weir).post("/v1/risk/check", &claim(&weir.prefix, "spin", 1, 1));
        assert_eq!(status, 503);
        assert_mentions(refusal["error"].as_str().unwrap(), &["replicas"]);
    }
}

#[test]
fn a_wrong_sentinel_address_is_refused_without_its_passwords() {
    let (weir, redis) = (restricting(), Watched::up());
    for (url, cause) in [
        (redis.url.replace("/weir/3", ""), "redis+sentinel://[user"),
        (redis.url.replace("sentinel_password", "password"), "sentinel_password="),
        (redis.url.replace("127.0.0.1:1,", "").replace("/weir", "/other"), "no service of this name"),
        (redis.sentinel.clone(), "this is a Sentinel"),
    ] {
        weir.produce("given", [alert("user", "u", now_ms(), 1)]);
        let refusal = weir.fails(&format!("run restrict.sql --until-caught-up --set redis_url={url}"));
        assert!(refusal.contains(cause) && !refusal.contains("secret"), "{refusal}");
    }
}
