//! Lifting restrictions, and what a replay then does.

use serde_json::{Value, json};

use super::{AWKWARD, Server, escaped, on_each_redis, silent_port};
use crate::support::services::Installation;
use crate::support::{now_ms, time_text};

/// Takes alerts as they are given, so that a test decides their times.
pub const RESTRICT: &str = "
    CREATE TABLE given (window_end TIMESTAMP NOT NULL, rule TEXT NOT NULL, subject_type TEXT NOT NULL,
      subject TEXT NOT NULL, value BIGINT NOT NULL, restrict_until TIMESTAMP) WITH (
      connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'given', format = 'json');
    CREATE TABLE history WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'risk_alerts');
    CREATE TABLE restrictions WITH (connector = 'redis', address = '${redis_url}', format = 'json', target = 'string',
      'target.key' = 'restrict:{subject_type}:{subject}', 'target.expiry_column' = 'restrict_until');
    INSERT INTO history SELECT * FROM given;
    INSERT INTO restrictions SELECT * FROM given;";

pub fn review(user: &str, decision: &str, through_ms: Option<i64>) -> Value {
    json!({"subject_type": "user", "subject": user, "decision": decision, "through": through_ms,
           "reviewer": "on call", "note": AWKWARD})
}

#[test]
fn a_replay_brings_back_no_lifted_restriction_but_a_new_incident_restricts() {
    for (weir, _) in on_each_redis() {
        weir.write("restrict.sql", RESTRICT).succeeds("migrate restrict.sql");
        let (server, start_ms) = (Server::ready(&weir), now_ms() - 60_000);
        let users = ["plain", "{open", "{}", AWKWARD].map(|name| format!("{}{name}", weir.prefix));
        let alert = |rule: &str, after_s: i64, hours: i64| {
            let end_ms = start_ms + after_s * 1000;
            let alerts = users.iter().map(|user| {
                json!({"window_end": end_ms, "rule": rule, "subject_type": "user", "subject": user, "value": 1,
                       "restrict_until": end_ms + hours * 3_600_000})
            });
            weir.produce("given", alerts.map(|alert| (0, alert.to_string())));
        };
        let replay_leaves = |rule: Value| {
            weir.succeeds("run restrict.sql --until-caught-up --start-over");
            for user in &users {
                let found = server.json(&format!("/v1/restrictions?user_id={}", escaped(user)));
                assert_eq!(found["restrictions"][0]["rule"], rule, "{user}");
            }
        };
        alert("long", 0, 24);
        alert("hidden behind the long one", 10, 1);
        replay_leaves(json!("long"));
        for user in &users {
            assert_eq!(server.post("/v1/reviews", &review(user, "lift", Some(start_ms))).0, 409);
            assert_eq!(server.post("/v1/reviews", &review(user, "confirm", Some(start_ms))).0, 201);
            assert_eq!(
                server.json(&format!("/v1/restrictions?user_id={}", escaped(user)))["restricted"],
                true
            );
            assert_eq!(server.post("/v1/reviews", &review(user, "lift", Some(start_ms + 10_000))).0, 201);
        }
        replay_leaves(Value::Null);
        alert("new, and shorter than the lifted one", 20, 1);
        replay_leaves(json!("new, and shorter than the lifted one"));

        let recorded = server.rows(&format!("/v1/reviews?subject={}", escaped(&users[3])));
        assert_eq!(Vec::from_iter(recorded.iter().map(|row| &row["decision"])), ["lift", "confirm"]);
        assert_eq!(recorded[0]["note"], AWKWARD);
        assert_eq!(recorded[0]["through"], time_text(start_ms + 10_000));
        assert_eq!(server.post("/v1/reviews", &review("stranger", "lift", None)).0, 404);
    }
}

#[test]
fn a_lift_that_cannot_be_recorded_does_not_happen() {
    let (mut weir, (_listener, silent)) = (Installation::new(), silent_port());
    weir.set("clickhouse_url", format!("http://{silent}"));
    weir.set("serve_query_seconds", 1);
    redis::cmd("SET").arg("restrict:user:u").arg("set by hand").exec(&mut weir.redis()).unwrap();
    let server = Server::start(&weir);
    assert_eq!(server.post("/v1/reviews", &review("u", "lift", None)).0, 504);
    assert_eq!(server.json("/v1/restrictions?user_id=u")["restricted"], true);
}
