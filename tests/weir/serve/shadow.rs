//! Rules and checks in shadow.

use serde_json::json;

use super::reviews::RESTRICT;
use super::{Server, claim, silent_port};
use crate::support::services::Installation;
use crate::support::{eventually, now_ms};

#[test]
fn a_check_in_shadow_denies_no_one_and_is_promoted_with_its_state() {
    for shadow in ["reward", "reward.too_frequent"] {
        let mut weir = Installation::new();
        weir.succeeds("migrate checks/reward.sql");
        weir.set("shadow_checks", shadow);
        let server = Server::ready(&weir);
        assert_eq!([1, 2].map(|op| server.check(&claim("u", "spin", op, 1))["reason"].clone()), ["ok", "ok"]);
        let is_whole = shadow == "reward";
        assert_eq!(server.check(&claim("u", "big", 1, 2_000_000))["allow"], is_whole);
        let noted =
            eventually("the decision", || server.rows("/v1/decisions?shadow_reason=too_frequent").pop());
        assert_eq!((&noted["allow"], &noted["inputs"]["op_id"]), (&json!(true), &json!("2")));

        weir.set("shadow_checks", "");
        assert_eq!(Server::ready(&weir).check(&claim("u", "spin", 3, 1))["reason"], "too_frequent");
    }
}

#[test]
fn a_check_in_shadow_holds_up_no_one_when_redis_is_down() {
    let (mut weir, (_listener, silent)) = (Installation::new(), silent_port());
    weir.set("redis_url", format!("redis://{silent}"));
    weir.set("shadow_checks", "reward");
    assert_eq!(Server::start(&weir).check(&claim("u", "spin", 1, 1))["reason"], "ok");
}

#[test]
fn a_rule_in_shadow_restricts_no_one_even_after_its_promotion_and_a_loss_of_redis() {
    let mut weir = Installation::new();
    weir.write("restrict.sql", RESTRICT).succeeds("migrate restrict.sql");
    let restrict = |weir: &Installation, user: &str| {
        let alert = json!({"window_end": now_ms(), "rule": "many_ips", "subject_type": "user", "subject": user,
                           "value": 1, "restrict_until": now_ms() + 3_600_000});
        weir.produce("given", [(0, alert.to_string())]);
        let running = weir.start("run restrict.sql --checkpoint-interval 100ms --metrics-listen 127.0.0.1:0");
        eventually("the alert", || {
            weir.select(&format!("SELECT 1 FROM risk_alerts WHERE subject = '{user}'")).pop()
        });
        running.stop();
    };
    weir.set("shadow_rules", "many_ips");
    restrict(&weir, "before");
    let server = Server::ready(&weir);
    assert_eq!(server.rows("/v1/rules")[0]["in_shadow"], true);
    assert_eq!(server.rows("/v1/queue")[0]["spared_by"], "shadow");

    weir.set("shadow_rules", "");
    redis::cmd("FLUSHDB").exec(&mut weir.redis()).unwrap();
    restrict(&weir, "after");
    assert_eq!(["before", "after"].map(|user| server.reason_for(user)), ["ok", "user_restricted"]);
    assert_eq!(server.rows("/v1/rules")[0]["in_shadow"], false);
}
