//! The console, in Chromium. The scripts are in tests/browser.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;

use serde_json::json;

use super::queue::{confirm_users, restrict_users};
use super::{AWKWARD, Server, add_alerts, claim, escaped, silent_port};
use crate::live::proxy::Proxy;
use crate::support::services::Installation;
use crate::support::{Project, eventually, now_ms, repository};

#[track_caller]
pub fn browse(script: &str, url: &str, values: &[&str]) {
    browse_and(script, url, values, |action| panic!("{script} asks to {action}"));
}

/// `act` does what the script asks for with `backstage`.
#[track_caller]
fn browse_and(script: &str, url: &str, values: &[&str], mut act: impl FnMut(&str)) {
    let errors = tempfile::NamedTempFile::new().unwrap();
    let mut node = Command::new("node");
    node.arg(repository("tests/browser").join(script)).arg(url).args(values);
    let node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors.reopen().unwrap()).spawn();
    let mut node = node.expect("Node.js is needed; run the tests with scripts/test");
    for action in BufReader::new(node.stdout.take().unwrap()).lines() {
        act(&action.unwrap());
        writeln!(node.stdin.as_ref().unwrap(), "done").unwrap();
    }
    assert!(node.wait().unwrap().success(), "{}", std::fs::read_to_string(errors.path()).unwrap());
}

/// So many users, `user-0` and on, are restricted.
fn with_queue(users: usize) -> (Installation, Server) {
    let mut weir = Installation::new();
    weir.set("pipeline_urls", "");
    weir.succeeds("migrate pipelines/login_anomalies.sql");
    restrict_users(&weir, users);
    let server = Server::ready(&weir);
    (weir, server)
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
        &["No pipelines to watch", "No live prices", "No key is hot", "No alerts wait"],
    );

    weir.set("pipeline_urls", format!("http://{silent}"));
    weir.set("redis_url", format!("redis://{silent}"));
    let missing = format!("{}_missing", weir.clickhouse_url);
    weir.set("clickhouse_url", missing);
    let server = Server::start(&weir);
    browse("states.js", &server.url, &["No pipelines answer at", "Redis is unavailable", "weir migrate"]);
}

#[test]
fn a_queue_of_1136_is_counted_paged_searched_and_exported_whole() {
    let (weir, server) = with_queue(1136);
    browse_and("queue.js", &server.url, &[], |users| confirm_users(&weir, users.parse().unwrap()));
}

#[test]
fn a_decision_is_made_once_covers_what_was_seen_and_is_told_truly() {
    let (weir, server) = with_queue(4);
    for service in ["first", "second"] {
        let degrade =
            json!({"service": service, "decision": "degrade", "seconds": 3600, "reviewer": "on call"});
        assert_eq!(server.post("/v1/breakers", &degrade).0, 201);
    }
    browse_and("decisions.js", &server.url, &[], |user| add_alerts(&weir, user, now_ms(), 1));
    assert_eq!(server.rows("/v1/breakers").len(), 1);
    for (user, decision) in ["confirm", "lift", "lift", "lift"].into_iter().enumerate() {
        let reviews = server.rows(&format!("/v1/reviews?subject=user-{user}"));
        assert_eq!(
            Vec::from_iter(reviews.iter().map(|review| &review["decision"])),
            [decision],
            "user-{user}"
        );
    }
}

#[test]
fn a_reviewer_works_on_a_phone_and_by_keyboard() {
    let (weir, server) = with_queue(120);
    browse("phone.js", &server.url, &[]);
    browse_and("keyboard.js", &server.url, &[], |user| add_alerts(&weir, user, now_ms(), 1));
    assert_eq!(server.json("/v1/queue?status=lifted")["total"], 2);
}

#[test]
fn each_outage_marks_only_the_cards_that_it_touches_and_each_card_recovers() {
    const JOBS: &str = "pipelines/hot_keys.sql pipelines/index_prices.sql";
    let mut weir = Installation::new();
    weir.set("hot_min_hits", 1);
    weir.succeeds(&format!("migrate {JOBS}"));
    restrict_users(&weir, 1);
    let pipelines = weir.start(&format!("run {JOBS} --metrics-listen 127.0.0.1:0 --threads 1"));
    let traffic = weir.start("generate access_log trades --live --rate 20 --keys 2 --no-incidents");
    let ((redis, redis_url), (clickhouse, clickhouse_url)) =
        (Proxy::before(&weir.redis_url), Proxy::before(&weir.clickhouse_url));
    weir.set("pipeline_urls", pipelines.await_ready().url_after("metrics at"));
    weir.set("redis_url", redis_url);
    weir.set("clickhouse_url", clickhouse_url);
    let server = Server::ready(&weir);
    let degrade = json!({"service": "search", "decision": "degrade", "seconds": 3600, "reviewer": "on call"});
    assert_eq!(server.post("/v1/breakers", &degrade).0, 201);
    browse_and("outages.js", &server.url, &[], |action| {
        let (verb, part) = action.split_once(' ').unwrap();
        let (is_down, signal) = (verb == "stop", if verb == "stop" { "STOP" } else { "CONT" });
        match part {
            "Redis" => redis.is_down.store(is_down, Ordering::SeqCst),
            "ClickHouse" => clickhouse.is_down.store(is_down, Ordering::SeqCst),
            "source" => traffic.signal(signal),
            "pipelines" => pipelines.signal(signal),
            _ => server.process.signal(signal),
        }
    });
}
