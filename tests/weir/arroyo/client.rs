//! `weir deploy` against exchanges recorded from Arroyo 0.15. `REWRITE=1` records them anew.

use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;
use weir_connectors::kafka::{Cluster, Topics};

use super::recording::Recording;
use super::server::Arroyo;
use super::{START_MS, counting, inner_topic, start_relay};
use crate::support::assert_mentions;
use crate::support::services::{Installation, OwnServices, stand_in};

/// Only Arroyo's macro has a use of its own for the name `__run`.
const CLASHING_UDF: &str = "use arroyo_udf_plugin::udf;

fn __run() -> f64 { 2.0 }

#[udf]
fn doubled(weight: f64) -> f64 { weight * __run() }
";

fn a_pipelines_life(weir: &Installation, url: &str) {
    let deploy = |flags: &str| format!("deploy counts.sql --arroyo {url} {flags}");
    assert_mentions(&weir.fails(&deploy("--status")), &["counts: not deployed"]);
    assert_mentions(
        &weir.fails(&deploy("--parallelism 2")),
        &["has 4 partitions", "--parallelism of 4 or more"],
    );
    assert_mentions(
        &weir.succeeds(&deploy("")),
        &["counts: started", "nothing flows until `weir relay counts.sql`"],
    );
    assert_mentions(&weir.succeeds(&deploy("")), &["counts: unchanged"]);
    assert_mentions(&weir.succeeds(&deploy("--stop")), &["counts: stopped"]);
    assert_mentions(&weir.fails(&deploy("--status")), &["counts: Stopped as pl_"]);
    assert_mentions(&weir.succeeds(&deploy("")), &["counts: resumed"]);

    // What Arroyo refuses leaves the old job running.
    let filter_by =
        |condition| weir.write("counts.sql", super::COUNTS).edit("counts.sql", "weight > 0", condition);
    filter_by("{'a': weight} IS NOT NULL");
    assert_mentions(&weir.fails(&deploy("")), &["Arroyo refuses this statement", "counts.sql:10:13"]);
    weir.write("udfs/doubled.rs", CLASHING_UDF);
    filter_by("doubled(weight) > 0");
    assert_mentions(&weir.fails(&deploy("")), &["cannot compile udfs/doubled.rs", "--> udfs/doubled.rs:"]);
    filter_by("weight > 1");
    assert_mentions(&weir.succeeds(&deploy("--status")), &["Running", "parallelism 4", "have changed"]);
    assert_mentions(&weir.succeeds(&deploy("--parallelism 5")), &["counts: replaced"]);
    assert_mentions(&weir.succeeds(&deploy("--status")), &["Running", "parallelism 5"]);
}

#[test]
fn a_pipelines_life_plays_back() {
    let weir = counting();
    let recording = Recording::played_back(&weir);
    a_pipelines_life(&weir, &recording.url);
    assert_eq!(recording.left_to_play(), 0);
}

#[test]
fn deploy_and_relay_keep_within_a_hosted_clusters_limits() {
    let (mut weir, services) = (counting(), OwnServices::up(&["kafka-hosted"]));
    let brokers = services.variable("WEIR_TEST_KAFKA_HOSTED");
    weir.set("kafka_brokers", &brokers);
    weir.brokers = brokers.clone();
    weir.succeeds("migrate counts.sql");
    // Gives `deploy` something to read, which takes a group.
    let progress = inner_topic(&weir, ".progress");
    let topics = Topics::new(&Cluster { brokers, ..Cluster::default() }).unwrap();
    topics.provide(&weir.topic(&progress), 1).unwrap();
    weir.produce(&progress, [(0, "{}")]);
    a_pipelines_life(&weir, &Recording::played_back(&weir).url);

    let event = |name: String| (0, json!({"ts": START_MS, "name": name}).to_string());
    weir.produce("events", [event("x".repeat(1_048_400)), event("small".to_owned())]);
    let relay = start_relay(&weir, "counts.sql");
    assert_mentions(weir.await_rows("dead_letters", 1)[0]["reason"].as_str().unwrap(), &["allows 1048576"]);
    assert_mentions(&relay.stop(), &["1 accepted + 0 late + 1 rejected"]);
}

#[test]
#[ignore = "needs ARROYO_BIN"]
fn a_pipelines_life_on_the_real_server() {
    let (weir, arroyo) = (counting(), Arroyo::start(&[]));
    let recording = Recording::of(&weir, &arroyo.url);
    a_pipelines_life(&weir, &recording.url);
    assert_eq!(arroyo.list("/pipelines").len(), 1);
    if std::env::var_os("REWRITE").is_some() {
        recording.save();
    }
}

#[test]
fn a_complaint_may_be_an_object_as_after_0_15() {
    let span = json!({"start": {"line": 1, "column": 1}, "end": {"line": 1, "column": 7}});
    let verdict = json!({"graph": null, "errors": [{"message": "no such thing", "span": span}]});
    let routes = Router::new()
        .route("/api/v1/pipelines", get(async || Json(json!({"data": []}))))
        .route("/api/v1/pipelines/validate_query", post(async move || Json(verdict)));
    let refusal = counting().fails(&format!("deploy counts.sql --arroyo {}", stand_in(routes)));
    assert_mentions(&refusal, &["Arroyo refuses this statement: no such thing"]);
}

#[test]
fn a_server_that_is_down_is_named() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let refusal = crate::support::Project::new()
        .fails(&format!("deploy pipelines/hot_keys.sql --arroyo http://{closed}"));
    assert_mentions(&refusal, &[&format!("Arroyo at http://{closed}"), "Check that it is running"]);
}
