//! Pipelines on a Redis with TLS and permissions, with hidden shards, with a replica, or full.

use std::sync::atomic::Ordering;

use serde_json::json;

use crate::live::proxy::Proxy;
use crate::live::{copying, produce_ids};
use crate::support::services::{GuardedRedis, Installation, OwnServices, tell_redis, variable};
use crate::support::{assert_mentions, now_ms, time_text};

/// Looks each event up, and writes it to every kind of target.
const EVERY_COMMAND: &str = "
    CREATE TABLE events (name TEXT, window_end TIMESTAMP) WITH (
      connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'events', format = 'json');
    CREATE TEMPORARY TABLE caps (key TEXT METADATA FROM 'key' PRIMARY KEY, cap INT)
      WITH (connector = 'redis', address = '${reader}', format = 'json');
    CREATE VIEW capped AS SELECT name, window_end, cap FROM events JOIN caps ON concat('${space}in:', name) = key;
    CREATE TABLE strings WITH (connector = 'redis', address = '${writer}', format = 'json', target = 'string',
      'target.key' = '${space}out:{name}', 'target.expiry_column' = 'window_end');
    CREATE TABLE hashes WITH (connector = 'redis', address = '${writer}', format = 'json', target = 'hash',
      'target.key' = '${space}out:hash', 'target.field_column' = 'name', 'target.expiry_column' = 'until');
    CREATE TABLE ranks WITH (connector = 'redis', address = '${writer}', target = 'sorted_set', 'target.key' = '${space}out:ranks',
      'target.member_column' = 'name', 'target.score_column' = 'cap', 'target.expiry_column' = 'window_end');
    INSERT INTO strings SELECT * FROM capped;
    INSERT INTO hashes SELECT name, CASE name WHEN 'a' THEN window_end ELSE window_end - INTERVAL '1 minute' END AS until FROM capped;
    INSERT INTO ranks SELECT * FROM capped;";

fn using_every_command(
    admin_url: &str,
    reader: impl Fn(&str) -> String,
    writer: impl Fn(&str) -> String,
) -> Installation {
    let mut weir = Installation::new();
    let space = weir.prefix.clone();
    weir.set("space", &space);
    weir.set("reader", reader(&space));
    weir.set("writer", writer(&space));
    weir.write("job.sql", EVERY_COMMAND).succeeds("migrate job.sql");
    tell_redis::<()>(admin_url, &format!(r#"SET {space}in:a {{"cap":1}}"#));
    tell_redis::<()>(admin_url, &format!("HSET {space}in:b cap 2"));
    let window_end = time_text(now_ms() + 3_600_000);
    weir.produce(
        "events",
        ["a", "b"].map(|name| (0, json!({"name": name, "window_end": window_end}).to_string())),
    );
    weir
}

fn assert_written(admin_url: &str, space: &str) {
    let counts = ["EXISTS {}a", "EXISTS {}b", "HLEN {}hash", "ZCOUNT {}ranks 1 2"]
        .map(|command| tell_redis::<i64>(admin_url, &command.replace("{}", &format!("{space}out:"))));
    assert_eq!(counts, [1, 1, 2, 2]);
}

#[test]
fn the_documented_users_suffice_over_tls_and_a_refusal_stops_the_job() {
    for redis in GuardedRedis::both() {
        let mut weir = using_every_command(
            &redis.admin_url,
            |space| redis.documented_user("weir-lookup", &format!("{space}reader"), &format!("{space}in:*")),
            |space| redis.documented_user("weir-sink", &format!("{space}writer"), &format!("{space}out:*")),
        );
        let (run, space) = ("run job.sql --until-caught-up", weir.prefix.clone());
        assert_mentions(&weir.fails(run), &["invalid peer certificate", "SSL_CERT_FILE"]);
        weir.environment.push(("SSL_CERT_FILE".to_owned(), variable("WEIR_TEST_REDIS_CA")));
        let keys = format!("~{space}out:* ~lifted:*");
        for (user, take, give, cause) in [
            ("reader", "-get", "+get", "'get'"),
            ("reader", "-hgetall", "+hgetall", "script"),
            // From here on the rows have been looked up, and wait in the checkpoint.
            ("writer", "off", "on", "WRONGPASS"),
            ("writer", "resetkeys", keys.as_str(), "~lifted:*"),
            ("writer", "-eval", "+eval", "'eval'"),
            ("writer", "-hset", "+hset", "script"),
        ] {
            tell_redis::<()>(&redis.admin_url, &format!("ACL SETUSER {space}{user} {take}"));
            let refusal = weir.start(run).await_failure();
            assert!(refusal.contains(cause) && !refusal.contains("hunter2"), "{take}: {refusal}");
            tell_redis::<()>(&redis.admin_url, &format!("ACL SETUSER {space}{user} {give}"));
        }
        weir.succeeds(run);
        assert_written(&redis.admin_url, &space);
    }
}

#[test]
fn shards_behind_one_endpoint_get_one_key_per_script() {
    let shard = variable("WEIR_TEST_REDIS_ONE_SHARD");
    let (proxy, url) = Proxy::before(&shard);
    proxy.hides_cluster.store(true, Ordering::SeqCst);
    let weir = using_every_command(&shard, |_| url.clone(), |_| url.clone());
    weir.succeeds("run job.sql --until-caught-up");
    assert_written(&shard, &weir.prefix);
}

#[test]
fn a_sink_follows_the_primary_and_waits_while_it_is_full() {
    let servers = [(); 2].map(|()| OwnServices::up(&["redis"]));
    let [first, second] = servers.each_ref().map(|server| server.variable("WEIR_REDIS_URL"));
    let demote = |replica: &str, primary: &str| {
        tell_redis::<()>(primary, "REPLICAOF NO ONE");
        tell_redis::<()>(replica, &format!("REPLICAOF 127.0.0.1 {}", primary.rsplit(':').next().unwrap()));
    };
    demote(&first, &second);
    let mut weir = copying();
    assert_mentions(&weir.fails(&format!("run copy.sql --set redis_url={first}")), &["only a replica"]);
    weir.set("redis_url", format!("{first},{second}"));
    let process = weir.start("run copy.sql");
    let is_stored = |url: &str, id: i64| {
        weir.await_no_lag("copy", "events");
        tell_redis::<bool>(url, &format!("EXISTS id:{id}"))
    };
    produce_ids(&weir, 0, 0..1);
    assert!(is_stored(&second, 0));

    tell_redis::<()>(&second, "CONFIG SET maxmemory 1");
    produce_ids(&weir, 0, 1..2);
    process.await_log("OOM");
    demote(&second, &first);
    assert!(is_stored(&first, 1));
    process.stop();
}
