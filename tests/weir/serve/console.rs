//! The console, in Chromium. The scripts are in tests/browser.

use std::process::Command;

use serde_json::json;

use super::{AWKWARD, Server, claim, escaped, silent_port};
use crate::support::services::Installation;
use crate::support::{Project, eventually, now_ms, repository, text_of};

#[track_caller]
pub fn browse(script: &str, url: &str, values: &[&str]) {
    let output =
        Command::new("node").arg(repository("tests/browser").join(script)).arg(url).args(values).output();
    let output = output.expect("Node.js is needed; run the tests with scripts/test");
    assert!(output.status.success(), "{}", text_of(&output));
}

#[test]
fn four_logins_deny_a_claim_until_a_reviewer_lifts_the_restriction() {
    let (mut weir, review_token) = (Installation::new(), "reviewing+reviewing/?>");
    weir.succeeds("migrate pipelines/login_anomalies.sql");
    let pipeline = weir.start("run pipelines/login_anomalies.sql --metrics-listen 127.0.0.1:0");
    weir.set("pipeline_urls", pipeline.await_ready().url_after("metrics at"));
    weir.set("serve_review_token", review_token);
    weir.set("serve_check_token", "checking-checking");
    let server = Server { token: Some("checking-checking"), ..Server::start(&weir) };

    let now = now_ms();
    let login =
        |host| json!({"ts": now, "user_id": AWKWARD, "ip": format!("10.0.0.{host}"), "success": true});
    weir.produce("logins", (1..=4).map(|host| (0, login(host).to_string())));
    let look_up = format!("/v1/restrictions?user_id={}", escaped(AWKWARD));
    eventually("the restriction", || (server.json(&look_up)["restricted"] == true).then_some(()));
    assert_eq!(server.check(&claim(AWKWARD, "spin", 1, 10))["reason"], "user_restricted");

    browse("lift.js", &server.url, &[review_token, AWKWARD, "<b>travelling</b>"]);
    assert_eq!(server.check(&claim(AWKWARD, "spin", 2, 10))["reason"], "ok");

    pipeline.stop();
    weir.succeeds("run pipelines/login_anomalies.sql --until-caught-up --start-over");
    assert_eq!(weir.consume("login_alerts").len(), 2);
    assert_eq!(server.check(&claim(AWKWARD, "quiz", 3, 10))["reason"], "ok");
}

#[test]
fn the_demo_fills_every_view_with_no_service() {
    let project = Project::new();
    let demo = project.start("demo --serve --listen 127.0.0.1:0");
    browse("demo.js", &demo.url_after("console at"), &[]);
    demo.stop();
}

#[test]
fn empty_and_broken_services_are_explained() {
    let (mut weir, (_listener, silent)) = (Installation::new(), silent_port());
    weir.succeeds("migrate pipelines/login_anomalies.sql");
    weir.set("pipeline_urls", "");
    let server = Server::start(&weir);
    browse(
        "states.js",
        &server.url,
        &["No pipelines to watch", "No live prices", "No key is hot", "No alerts"],
    );

    weir.set("pipeline_urls", format!("http://{silent}"));
    weir.set("redis_url", format!("redis://{silent}"));
    let missing = format!("{}_missing", weir.clickhouse_url);
    weir.set("clickhouse_url", missing);
    let server = Server::start(&weir);
    browse("states.js", &server.url, &["No pipelines answer at", "Redis is unavailable", "weir migrate"]);
}
