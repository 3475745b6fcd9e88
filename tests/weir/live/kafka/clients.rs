//! Client properties, OAuth, and stopping `weir generate`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use axum::{Json, Router};
use base64::Engine as _;
use serde_json::{Value, json};
use weir_connectors::kafka::Cluster;

use crate::live::{assert_copied, copying, produce_ids};
use crate::support::services::{Installation, stand_in, variable};
use crate::support::{assert_mentions, eventually, now_ms};

const TOKEN_SECONDS: i64 = 6;

#[test]
fn a_quoted_value_may_hold_commas_and_a_property_has_one_value_under_all_its_names() {
    let mut cluster = Cluster::default();
    let list = r#" debug = "broker,topic" , sasl.password='a,"b"=c',client.id=it's,linger.ms=1,queue.buffering.max.ms=2,"#;
    cluster.add_properties(list).unwrap();
    assert_eq!(
        json!(cluster.properties),
        json!({"debug": "broker,topic", "sasl.password": "a,\"b\"=c", "client.id": "it's", "queue.buffering.max.ms": "2"})
    );
    for broken in [
        "sasl.password=hunter2,hunter2",
        "sasl.password=a,hunter2,debug=all",
        "sasl.password='hunter2",
        "a='b'hunter2",
    ] {
        let problem = cluster.add_properties(broken).unwrap_err();
        assert!(problem.contains("with quotes") && !problem.contains("hunter2"), "{problem}");
    }
    for reserved in ["acks=1", "request.required.acks=1", "topic.auto.offset.reset=latest"] {
        assert_mentions(&cluster.add_properties(reserved).unwrap_err(), &["Weir sets"]);
    }
}

#[test]
fn a_users_codec_always_wins_over_ours() {
    let mut weir = Installation::new();
    weir.set("kafka_client_configs", "compression.codec=none");
    weir.succeeds("migrate pipelines/risk_checks.sql");
    // Each process would choose anew.
    (0..6).for_each(|_| drop(weir.succeeds("generate rewards --events 200")));
    let folder = format!("{}/kafka/data/{}", variable("WEIR_SERVICES_DIR"), weir.topic("rewards"));
    let log = |partition| std::fs::read(format!("{folder}-{partition}/00000000000000000000.log")).unwrap();
    let stored = Vec::from_iter((0..4).flat_map(log));
    assert_eq!(String::from_utf8_lossy(&stored).matches("\"user_id\"").count(), 1200);
}

/// Gives the unsigned tokens that the test broker takes, and counts them.
async fn issue(
    State(issued): State<Arc<AtomicU32>>,
    headers: HeaderMap,
    form: String,
) -> (StatusCode, Json<Value>) {
    if headers["authorization"] != "Basic d2VpcjpzZWNyZXQ=" {
        return (StatusCode::UNAUTHORIZED, Json(json!({"error": "invalid_client"})));
    }
    let scope = form.strip_prefix("grant_type=client_credentials&scope=").unwrap_or("none");
    let part = |value: Value| base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(value.to_string());
    let claims = json!({"sub": "weir", "scope": scope, "exp": now_ms() / 1000 + 1 + TOKEN_SECONDS});
    let token = format!("{}.{}.", part(json!({"alg": "none"})), part(claims));
    issued.fetch_add(1, Ordering::SeqCst);
    (StatusCode::OK, Json(json!({"access_token": token, "expires_in": TOKEN_SECONDS})))
}

#[test]
fn oauth_tokens_are_fetched_and_renewed() {
    let issued = Arc::<AtomicU32>::default();
    let issuer = stand_in(Router::new().route("/token", post(issue)).with_state(Arc::clone(&issued)));
    let mut weir = copying();
    let login = format!(
        "security.protocol=SASL_SSL, ssl.ca.location={}, sasl.mechanism=OAUTHBEARER, sasl.oauthbearer.method=oidc,
         sasl.oauthbearer.token.endpoint.url={issuer}/token, sasl.oauthbearer.client.id=weir",
        variable("WEIR_TEST_KAFKA_CA")
    );
    weir.set("kafka_brokers", variable("WEIR_TEST_KAFKA_SASL_BROKERS"));
    weir.set("kafka_client_configs", &login);
    assert_mentions(&weir.fails("run copy.sql"), &["sasl.oauthbearer.client.secret"]);
    let refusal = weir.fails("run copy.sql --set kafka_password=hunter2");
    assert!(refusal.contains("401 Unauthorized invalid_client") && !refusal.contains("hunter2"), "{refusal}");
    weir.set("kafka_password", "secret");
    assert_mentions(&weir.fails("run copy.sql"), &["SASL authentication error"]);

    weir.set(
        "kafka_client_configs",
        login + ",sasl.oauthbearer.scope=kafka,sasl.oauthbearer.extensions='a=1,b=2'",
    );
    assert_mentions(&weir.succeeds("migrate pipelines/risk_checks.sql"), &["Created the topic"]);
    issued.store(0, Ordering::SeqCst);
    let process = weir.start("run copy.sql");
    produce_ids(&weir, 0, 0..3);
    weir.await_no_lag("copy", "events");
    eventually("the first token to have expired", || (issued.load(Ordering::SeqCst) >= 4).then_some(()));
    produce_ids(&weir, 0, 3..6);
    weir.await_no_lag("copy", "events");
    process.stop();
    assert_copied(&weir, 0..6);
}

#[test]
fn generate_sends_what_it_holds_and_ends_at_sigterm() {
    let weir = Installation::new();
    weir.succeeds("migrate pipelines/risk_checks.sql");
    let process = weir.start("generate rewards --live --rate 50");
    weir.await_rows("rewards", 5);
    let log = process.stop();
    assert_mentions(&log, &[&format!("Sent {} events", weir.consume("rewards").len())]);
}
