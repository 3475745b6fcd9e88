//! `weir migrate` for a cluster. The server here cannot run `ON CLUSTER` or write to replicas, so a
//! stand-in has it parse each statement as it came, and run it without those parts.

use std::sync::{Arc, Mutex};

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode, Uri};

use crate::live::COPY;
use crate::support::assert_mentions;
use crate::support::services::{Installation, http, stand_in, variable};

const MIGRATE: &str = "migrate copy.sql --set clickhouse_cluster=one_shard";

/// As the server prints them.
type Statements = Arc<Mutex<Vec<String>>>;

fn on_a_cluster() -> (Installation, Statements) {
    let (mut weir, statements) = (Installation::new(), Statements::default());
    let seen = Arc::clone(&statements);
    let origin =
        stand_in(axum::Router::new().fallback(async move |uri: Uri, headers: HeaderMap, sql: String| {
            let mut request = http().post(format!("{}{uri}", variable("WEIR_CLICKHOUSE_URL")));
            match headers.get(CONTENT_TYPE).filter(|kind| kind.as_bytes().starts_with(b"multipart")) {
                // A query with parameters, which no definition has.
                Some(form) => request = request.header(CONTENT_TYPE, form),
                None => seen.lock().unwrap().push(as_parsed(&sql)),
            }
            if sql.starts_with("SYSTEM SYNC REPLICA") {
                return (StatusCode::OK, Vec::new());
            }
            let tables = "(SELECT * REPLACE ('Replicated' || engine AS engine) FROM system.tables)";
            let local = sql.replace("ON CLUSTER `one_shard`", "").replace("= Replicated", "= ");
            let mut answer = request.send(local.replace("system.tables", tables)).unwrap();
            (answer.status(), answer.body_mut().read_to_vec().unwrap())
        }));
    let url = weir.clickhouse_url.replace(&variable("WEIR_CLICKHOUSE_URL"), &origin);
    weir.set("clickhouse_url", url);
    weir.write("copy.sql", COPY.replace("table = 'history'", "table = 'hot_keys'"));
    (weir, statements)
}

fn as_parsed(sql: &str) -> String {
    let request = http().post(variable("WEIR_CLICKHOUSE_URL"));
    let request = request.query("param_sql", sql.replace('\\', "\\\\").replace('\n', "\\n"));
    let mut answer = request.send("SELECT formatQuerySingleLine({sql:String}) FORMAT Raw").unwrap();
    let text = answer.body_mut().read_to_string().unwrap();
    assert!(answer.status().is_success(), "{text}");
    text.trim().to_owned()
}

fn starting_with(statements: &Statements, verbs: &[&str]) -> Vec<String> {
    let statements = statements.lock().unwrap();
    statements.iter().filter(|sql| verbs.iter().any(|verb| sql.starts_with(verb))).cloned().collect()
}

#[test]
fn the_shipped_scripts_define_everything_on_the_cluster_and_replicate_every_table() {
    let (weir, statements) = on_a_cluster();
    assert_mentions(&weir.succeeds(&format!("{MIGRATE} --set clickhouse_retention_days=30")), &["003_more"]);
    let definitions = starting_with(&statements, &["CREATE", "ALTER"]);
    definitions.iter().for_each(|sql| assert_mentions(sql, &[" ON CLUSTER one_shard"]));
    for table in weir.select("SHOW TABLES") {
        let head = format!(" {} ON CLUSTER", table["name"].as_str().unwrap());
        assert!(definitions.iter().any(|sql| sql.replace('`', "").contains(&head)), "{table}");
    }
    let tables = starting_with(&statements, &["CREATE TABLE"]);
    tables.iter().for_each(|sql| assert_mentions(sql, &["ENGINE = Replicated"]));
    assert_mentions(
        tables.iter().find(|sql| sql.contains("hot_keys")).unwrap(),
        &[
            "SETTINGS replicated_deduplication_window_seconds = 604800, replicated_deduplication_window = 1000",
        ],
    );
    let mut synced = starting_with(&statements, &["SYSTEM SYNC REPLICA"]);
    synced.dedup();
    assert_eq!(synced, ["SYSTEM SYNC REPLICA weir_migrations", "SYSTEM SYNC REPLICA weir_retention"]);

    assert_mentions(
        &weir.succeeds(&format!("{MIGRATE} --set clickhouse_retention_days=30")),
        &["already in place"],
    );
    weir.write("sql/004_more.sql", "CREATE TABLE more (id Int8) ENGINE = MergeTree ORDER BY id");
    assert_mentions(&weir.fails("migrate copy.sql"), &["only one server", "clickhouse_cluster"]);
}

#[test]
fn each_kind_of_definition_gets_the_clause_where_the_server_expects_it() {
    let (weir, statements) = on_a_cluster();
    std::fs::remove_dir_all(weir.path("sql")).unwrap();
    let script = "
        /* ON CLUSTER x */ create table `on cluster`(engine String DEFAULT 'ENGINE = MergeTree', v UInt8)
          engine = ReplacingMergeTree(v) order by engine;
        CREATE TABLE sums (k Int8, n Int64) ENGINE = SummingMergeTree ORDER BY k
          SETTINGS non_replicated_deduplication_window = 5, replicated_deduplication_window = 7;
        CREATE OR REPLACE TABLE DB.scratch (k Int8) ENGINE = Memory;
        CREATE MATERIALIZED VIEW IF NOT EXISTS adding TO sums AS SELECT k, 1 AS n FROM scratch;
        CREATE TABLE own ON CLUSTER `one_shard` (k Int8) ENGINE = MergeTree ORDER BY k;
        ALTER TABLE sums ADD COLUMN m Int64;
        INSERT INTO sums (k) SELECT 1;
        TRUNCATE TABLE IF EXISTS sums;
        RENAME TABLE own TO renamed -- and a comment
        ;
        EXCHANGE TABLES renamed AND sums;
        DROP VIEW adding;
        DROP TABLE IF EXISTS DB.scratch, renamed SYNC";
    let database = weir.prefix.trim_end_matches('.');
    weir.write("sql/1_all.sql", script.replace("DB", database)).succeeds(MIGRATE);
    let verbs = ["CREATE", "ALTER", "INSERT", "TRUNCATE", "RENAME", "EXCHANGE", "DROP"];
    let sent = starting_with(&statements, &verbs).join("\n").replace(database, "DB");
    assert_mentions(
        &sent,
        &[
            "TABLE `on cluster` ON CLUSTER one_shard (",
            "DEFAULT 'ENGINE = MergeTree', `v` UInt8) ENGINE = ReplicatedReplacingMergeTree(v)",
            "ReplicatedSummingMergeTree ORDER BY k SETTINGS non_replicated_deduplication_window = 5, replicated",
            "DB.scratch ON CLUSTER one_shard (`k` Int8) ENGINE = Memory",
            "adding ON CLUSTER one_shard TO sums",
            "own ON CLUSTER one_shard (`k` Int8) ENGINE = MergeTree",
            "ALTER TABLE sums ON CLUSTER one_shard",
            "INSERT INTO sums (k) SELECT 1\n",
            "IF EXISTS sums ON CLUSTER one_shard",
            "TO renamed ON CLUSTER one_shard",
            "AND sums ON CLUSTER one_shard",
            "DROP VIEW adding ON CLUSTER one_shard",
            "DB.scratch, renamed ON CLUSTER one_shard SYNC",
        ],
    );

    weir.write("sql/2_role.sql", "CREATE TABLE early (k Int8) ENGINE = Memory; CREATE ROLE readers");
    assert_mentions(&weir.fails(MIGRATE), &["sql/2_role.sql", "`CREATE ROLE …`", "ON CLUSTER yourself"]);
    assert!(weir.select("SHOW TABLES LIKE 'early'").is_empty());
}

#[test]
fn a_cluster_that_cannot_hold_the_tables_is_refused_before_anything_changes() {
    let weir = Installation::new();
    weir.write("copy.sql", COPY);
    assert_mentions(&weir.fails(&MIGRATE.replace("one_shard", "other")), &["has no cluster `other`"]);
    assert_mentions(&weir.fails(&MIGRATE.replace("one_shard", "two_shards")), &["has 2 shards"]);
    weir.succeeds("migrate copy.sql");
    assert_mentions(&weir.fails(MIGRATE), &["was made without clickhouse_cluster"]);
}
