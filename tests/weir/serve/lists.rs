//! Allow and deny lists.

use serde_json::{Value, json};

use super::{AWKWARD, Server, claim, on_each_redis};
use crate::support::services::Installation;
use crate::support::{assert_mentions, eventually, now_ms};

fn reason(server: &Server, user: &str, ip: &str) -> Value {
    let mut claim = claim(user, &rand::random::<u64>().to_string(), 1, 1);
    claim["ip"] = ip.into();
    server.eventual_reason(&claim)
}

#[test]
fn an_edit_holds_on_every_server_at_once_until_it_expires_or_is_undone() {
    for (mut weir, _) in on_each_redis() {
        weir.set("serve_reviewer_tokens", "on call: reviewing-reviewing");
        weir.set("serve_check_token", "checking-checking");
        weir.succeeds("migrate checks/reward.sql");
        let editor = Server { token: Some("reviewing-reviewing"), ..Server::ready(&weir) };
        let checker = Server { token: Some("checking-checking"), ..Server::ready(&weir) };
        let edit = |list: &str, body: Value| editor.post(&format!("/v1/lists/{list}"), &body);
        let (user, half) = (format!("{}{AWKWARD}", weir.prefix), rand::random::<u16>() | 0x1000);
        let (inside, range) = (format!("2001:db8:{half:x}:5::1"), format!("2001:db8:{half:x}::/48"));

        assert_eq!(
            edit("blocked_networks", json!({"value": range, "editor": "someone else"})).1,
            json!({"changed": 1})
        );
        assert_eq!(
            [reason(&checker, &user, &inside), reason(&checker, &user, "2001:db8:1::1")],
            ["ip_blocked", "ok"]
        );
        edit("blocked_networks", json!({"value": range, "action": "remove", "note": AWKWARD}));
        assert_eq!(reason(&checker, &user, &inside), "ok");
        let history = editor.rows("/v1/list-edits?list=blocked_networks");
        assert_eq!(
            Vec::from_iter(history.iter().map(|row| (&row["action"], &row["editor"]))),
            [(&json!("remove"), &json!("on call")), (&json!("add"), &json!("on call"))]
        );

        edit("blocked_users", json!({"value": user, "expires_in_seconds": 3600}));
        assert_eq!(reason(&checker, &user, ""), "user_blocked");
        edit("blocked_users", json!({"value": user, "expires_in_seconds": 1}));
        eventually("the entry to expire", || (reason(&checker, &user, "") == "ok").then_some(()));

        assert_eq!(edit("blocked_networks", json!({"value": "somewhere"})).0, 400);
        assert_eq!(edit("blocked", json!({"value": "u"})).0, 404);
        assert_eq!(checker.post("/v1/lists/blocked_users", &json!({"value": "u"})).0, 403);
    }
}

#[test]
fn lists_go_through_files_and_survive_an_emptied_redis() {
    let weir = Installation::new();
    weir.succeeds("migrate checks/reward.sql");
    weir.write("bad.csv", "value\n192.0.2.0/24\nnowhere\n");
    assert_mentions(&weir.fails("list import blocked_networks bad.csv --editor me"), &["nowhere"]);
    weir.write("none.csv", "value,note\n");
    assert_mentions(&weir.fails("list import blocked_users none.csv --editor me"), &["has no entries"]);
    weir.write(
        "users.csv",
        "Blocked in March\r\n\r\nValue;Expires At;Note\r\n=eve;2199-01-01;\"a;b\"\r\n007;;\r\n",
    );
    weir.succeeds("list import blocked_users users.csv --editor me");
    weir.succeeds("list add blocked_users oscar gone --for 1d --editor me");
    weir.succeeds("list remove blocked_users gone --editor me");
    weir.write("copy.csv", weir.prints("list export blocked_users"))
        .succeeds("list import blocked_devices copy.csv --editor me");
    assert_mentions(&weir.prints("list history blocked_users"), &["remove", "gone", "a;b"]);

    let server = Server::ready(&weir);
    let values = |list: &str| {
        Vec::from_iter(server.rows(&format!("/v1/lists/{list}")).into_iter().map(|row| row["value"].clone()))
    };
    assert_eq!([values("blocked_users"), values("blocked_devices")], [["007", "=eve", "oscar"]; 2]);
    assert_eq!(values("blocked_networks"), [] as [Value; 0]);
    let reasons = |server: &Server| ["=eve", "007", "gone"].map(|user| reason(server, user, ""));
    redis::cmd("FLUSHDB").exec(&mut weir.redis()).unwrap();
    assert_eq!(reasons(&server), ["user_blocked", "user_blocked", "ok"]);
    drop(server);
    redis::cmd("FLUSHDB").exec(&mut weir.redis()).unwrap();
    assert_eq!(reasons(&Server::start(&weir)), ["user_blocked", "user_blocked", "ok"]);
}

#[test]
fn a_running_pipeline_follows_a_list() {
    let weir = Installation::new();
    let pipeline = "
        CREATE TABLE seen (ip TEXT) WITH (connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'seen', format = 'json');
        CREATE TABLE marked WITH (connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'marked', format = 'json');
        INSERT INTO marked SELECT ip, listed('blocked_networks', ip) AS is_listed FROM seen;";
    weir.write("mark.sql", pipeline).succeeds("migrate mark.sql");
    weir.succeeds("list add blocked_networks 192.0.2.0/25 --editor me");
    let running = weir.start("run mark.sql --checkpoint-interval 100ms --metrics-listen 127.0.0.1:0");
    let mut sent = 0;
    let mut is_listed = |ip: &str| {
        weir.produce("seen", [(0, json!({"ip": ip}).to_string())]);
        sent += 1;
        weir.await_rows("marked", sent).iter().any(|row| row["ip"] == ip && row["is_listed"] == true)
    };
    assert_eq!([is_listed("192.0.2.127"), is_listed("192.0.2.128")], [true, false]);
    weir.succeeds("list add blocked_networks 192.0.2.128 --editor me");
    eventually("the edit to arrive", || is_listed("192.0.2.128").then_some(()));
    running.stop();
}

#[test]
fn the_shipped_rules_restrict_no_one_on_an_allow_list() {
    let weir = Installation::new();
    weir.succeeds("migrate pipelines/login_anomalies.sql");
    weir.succeeds("list add allowed_users tester --editor me");
    let now = now_ms();
    let logins = ["tester", "thief"].into_iter().flat_map(|user| {
        (1..=4).map(
            move |host| json!({"ts": now, "user_id": user, "ip": format!("192.0.2.{host}"), "success": true}),
        )
    });
    weir.produce("logins", logins.map(|login| (0, login.to_string())));
    weir.succeeds("run pipelines/login_anomalies.sql --until-caught-up");
    let server = Server::ready(&weir);
    assert_eq!([reason(&server, "tester", ""), reason(&server, "thief", "")], ["ok", "user_restricted"]);
    assert_eq!(
        redis::cmd("KEYS").arg("restrict:*").query(&mut weir.redis()),
        Ok(vec!["restrict:user:thief".to_owned()])
    );
    for alert in weir.consume("login_alerts") {
        assert_eq!(
            (alert["restrict_until"].is_null(), alert.get("events")),
            (alert["subject"] == "tester", None)
        );
    }
    let evidence = &server.rows("/v1/alerts?subject=tester")[0]["evidence"];
    assert_eq!((&evidence["spared_by"], &evidence["threshold"]), (&json!("allowed_users"), &json!(3)));
    assert_eq!(evidence["events"], json!(["192.0.2.4", "192.0.2.3", "192.0.2.2", "192.0.2.1"]));

    weir.succeeds("list add allowed_users thief --editor me");
    assert_eq!(reason(&server, "thief", ""), "ok");
    assert_eq!(server.json("/v1/restrictions?user_id=thief")["restricted"], false);
}
