//! The ClickHouse sink and `weir migrate`.

mod access;
mod cluster;
mod migrations;
mod refusals;
mod retries;
mod types;

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::services::{Installation, variable};

const RUN: &str = "run job.sql --until-caught-up";
const MERGE_TREE: &str =
    "ENGINE = MergeTree ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 100";

const JOB: &str = "
    CREATE TABLE events (id BIGINT NOT NULL, v TEXT) WITH (
      connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'events', format = 'json');
    CREATE TABLE stored WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'stored');
    INSERT INTO stored SELECT id, v FROM events;";

/// Has `JOB`, and the tables of `script`, in which `$MERGE_TREE` stands for an engine.
fn storing(script: &str) -> Installation {
    let weir = Installation::new();
    create(&weir, script);
    weir
}

fn create(weir: &Installation, script: &str) {
    std::fs::remove_dir_all(weir.path("sql")).unwrap();
    weir.write("job.sql", JOB).write("sql/1.sql", script.replace("$MERGE_TREE", MERGE_TREE));
    weir.succeeds("migrate job.sql");
}

fn execute(weir: &Installation, statement: &str) {
    weir.database().execute(&statement.replace("$MERGE_TREE", MERGE_TREE), &[]).unwrap();
}

/// The ids count up from `first_id`.
fn produce(weir: &Installation, first_id: i64, values: &[&str]) {
    weir.produce(
        "events",
        (first_id..).zip(values).map(|(id, v)| (0, json!({"id": id, "v": v}).to_string())),
    );
}

fn column(weir: &Installation, table: &str, expression: &str) -> Vec<String> {
    let rows = weir.select(&format!("SELECT toString({expression}) AS text FROM {table} ORDER BY id"));
    rows.iter().map(|row| row["text"].as_str().unwrap_or("NULL").to_owned()).collect()
}

/// The reason of each dead letter, in the order of the rows' ids.
fn reasons(weir: &Installation) -> Vec<String> {
    let mut letters = weir.consume("dead_letters");
    letters.sort_by_key(id_of);
    letters.iter().map(|letter| letter["reason"].as_str().unwrap().to_owned()).collect()
}

fn id_of(letter: &Value) -> i64 {
    letter["record"]
        .as_str()
        .unwrap()
        .strip_prefix("id=")
        .unwrap()
        .split(',')
        .next()
        .unwrap()
        .parse()
        .unwrap()
}

pub fn as_user(url: &str, user: &str) -> String {
    url.replace("://", &format!("://{user}:{}@", variable("WEIR_TEST_CLICKHOUSE_PASSWORD")))
}

pub fn over_tls(url: &str) -> String {
    url.replace(&variable("WEIR_CLICKHOUSE_URL"), &variable("WEIR_TEST_CLICKHOUSE_TLS_URL"))
}

pub fn trust_only(project: &mut Project, authorities: &str) {
    project.environment.push(("SSL_CERT_FILE".to_owned(), authorities.to_owned()));
    project.environment.push(("SSL_CERT_DIR".to_owned(), String::new()));
}

/// Empties a database that a user's grants name, and moves there. Each such name has one test.
pub fn use_database(weir: &mut Installation, name: &str) {
    let server = variable("WEIR_CLICKHOUSE_URL");
    weir.clickhouse_url = server.clone();
    execute(weir, &format!("DROP DATABASE IF EXISTS {name}"));
    let url = format!("{server}/{name}");
    weir.set("clickhouse_url", &url);
    weir.clickhouse_url = url;
}
