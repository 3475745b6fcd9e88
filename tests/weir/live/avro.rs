//! Avro through real Kafka. The registry is a stand-in that answers the two calls Weir makes.

mod types;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::services::{Installation, stand_in};
use crate::support::{assert_mentions, parse_rows};

#[derive(Default)]
pub struct Registry {
    schemas: Mutex<Vec<Value>>,
    failures_left: AtomicU32,
}

async fn schema(
    State(registry): State<Arc<Registry>>,
    Path(id): Path<i32>,
    headers: HeaderMap,
) -> (StatusCode, Json<Value>) {
    let fails = registry
        .failures_left
        .fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1))
        .is_ok();
    match registry.schemas.lock().unwrap().get(id as usize) {
        _ if headers["authorization"] != "Basic a2V5OnNlY3JldA==" => {
            (StatusCode::UNAUTHORIZED, Json(json!({"message": "Unauthorized"})))
        }
        _ if fails => (StatusCode::SERVICE_UNAVAILABLE, Json(json!({}))),
        Some(schema) if schema.is_object() => (StatusCode::OK, Json(schema.clone())),
        Some(schema) => (StatusCode::OK, Json(json!({"schema": schema}))),
        None => (StatusCode::NOT_FOUND, Json(json!({"error_code": 40403, "message": "Schema not found"}))),
    }
}

async fn register(State(registry): State<Arc<Registry>>, body: String) -> Json<Value> {
    let mut schemas = registry.schemas.lock().unwrap();
    schemas.push(serde_json::from_str::<Value>(&body).unwrap()["schema"].clone());
    Json(json!({"id": schemas.len() - 1}))
}

/// Starts the registry, and returns the options of a table that uses it.
pub fn avro_options(registry: Arc<Registry>) -> String {
    let routes = Router::new()
        .route("/schemas/ids/{id}", get(schema))
        .route("/subjects/{subject}/versions", post(register))
        .with_state(registry);
    format!(
        "connector = 'kafka', bootstrap_servers = '${{kafka_brokers}}', format = 'avro', 'avro.confluent_schema_registry' = 'true',
         'schema_registry.endpoint' = '{}', 'schema_registry.api_key' = 'key', 'schema_registry.api_secret' = '${{secret}}'",
        stand_in(routes)
    )
}

#[test]
fn avro_is_read_under_its_writers_schema_and_written_under_our_own() {
    let registry = Arc::<Registry>::default();
    let fields = json!([
        {"name": "ignored", "type": "boolean"},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2}},
        {"name": "tags", "type": ["null", {"type": "array", "items": "string"}]},
    ]);
    registry
        .schemas
        .lock()
        .unwrap()
        .push(json!({"type": "record", "name": "Order", "fields": fields}).to_string().into());
    registry.failures_left.store(3, Ordering::SeqCst);
    let avro = avro_options(registry);

    let mut weir = Installation::new();
    weir.set("secret", "secret");
    let table = |name: &str| {
        format!(
            "CREATE TABLE {name} (at TIMESTAMP, price DECIMAL(6, 2), tags TEXT[], added INT) WITH ({avro}, topic = '{name}');"
        )
    };
    weir.write("avro.sql", table("orders") + &table("copies") + "INSERT INTO copies SELECT * FROM orders")
        .write("back.sql", table("copies"));
    weir.succeeds("migrate avro.sql");
    // Encoded by hand from the specification: true, 1000 ms, -1.50, ["a"].
    let order: &[u8] = b"\0\0\0\0\0\x01\xd0\x0f\x04\xff\x6a\x02\x02\x02a\0";
    weir.produce(
        "orders",
        [order, &order[..order.len() - 2], b"\0\0\0\0\x09", b"{}"].map(|record| (0, record)),
    );
    assert_mentions(
        &weir.succeeds("run avro.sql --until-caught-up"),
        &["waiting for a service", "1 accepted + 0 late + 3 rejected"],
    );
    assert_mentions(
        &json!(weir.await_rows("dead_letters", 3)).to_string(),
        &["does not fit its schema 0", "cannot use the schema 9", "zero byte"],
    );
    let back = "query copies --pipeline back.sql --format json";
    assert_eq!(
        parse_rows(&weir.prints(back)),
        [json!({"at": "1970-01-01T00:00:01.000Z", "price": -1.5, "tags": ["a"], "added": null})]
    );
    assert_mentions(&weir.fails(&format!("{back} --set secret=wrong")), &["401"]);
}
