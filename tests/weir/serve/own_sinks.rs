//! From a sink that no script knows to its table, the API and the queue.

use serde_json::{Value, json};

use super::{AWKWARD, Server, escaped};
use crate::support::services::Installation;
use crate::support::{assert_mentions, eventually, now_ms};

const PIPELINE: &str = "
    CREATE TABLE given (ts TIMESTAMP NOT NULL, card TEXT NOT NULL, amount DECIMAL(20, 2) NOT NULL, tags TEXT[], WATERMARK FOR ts AS ts)
    WITH (connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'given', format = 'json');
    CREATE TABLE big WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'big_payments');
    CREATE TABLE log WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'payments');
    CREATE TABLE totals (card TEXT NOT NULL PRIMARY KEY, total DECIMAL(38, 2))
    WITH (connector = 'clickhouse', url = '${clickhouse_url}', table = 'totals');
    INSERT INTO big SELECT ts AS window_end, 'big' AS rule, 'card' AS subject_type, card AS subject, amount AS value,
                           ts + INTERVAL '1 hour' AS restrict_until, tags FROM given WHERE amount > 100;
    INSERT INTO log SELECT ts, card, amount FROM given;
    INSERT INTO totals SELECT card, sum(amount) FROM given GROUP BY card;";

fn run_over(weir: &Installation, payments: &[(&str, &str)]) {
    let stored = || weir.select("SELECT sum(total) FROM totals_view");
    let (now, before) = (now_ms(), stored());
    let payment =
        |(card, amount): &(&str, &str)| json!({"ts": now, "card": card, "amount": amount, "tags": [AWKWARD]});
    weir.produce("given", payments.iter().map(|given| (0, payment(given).to_string())));
    let running = weir.start("run own.sql --checkpoint-interval 100ms --metrics-listen 127.0.0.1:0");
    eventually("the totals to change", || (stored() != before).then_some(()));
    running.stop();
}

#[test]
fn its_alerts_are_reviewed_and_its_other_rows_are_paged_and_exported() {
    let weir = Installation::new();
    weir.write("own.sql", PIPELINE).succeeds("migrate own.sql");
    run_over(&weir, &[(AWKWARD, "150.25"), ("b", "1"), ("b", "1"), ("b", "1")]);
    run_over(&weir, &[("b", "0.5")]);
    let server = Server::ready(&weir);

    let alert = &server.rows("/v1/alerts?subject_type=card")[0];
    assert_eq!((&alert["value"], &alert["evidence"]["tags"]), (&json!(150.25), &json!([AWKWARD])));
    assert_eq!(server.rows("/v1/queue")[0]["subject"], AWKWARD);
    assert_eq!(weir.select("SELECT rule FROM alerts_view"), [json!({"rule": "big"})]);
    let restricted = || {
        server.json(&format!("/v1/restrictions?subject_type=card&subject={}", escaped(AWKWARD)))["restricted"]
            .clone()
    };
    assert_eq!(restricted(), true);
    let lift = json!({"subject_type": "card", "subject": AWKWARD, "decision": "lift", "reviewer": "on call"});
    assert_eq!(server.post("/v1/reviews", &lift).0, 201);
    assert_eq!((restricted(), server.rows("/v1/queue").len()), (json!(false), 0));

    assert_eq!(server.rows("/v1/tables/totals?card=b"), [json!({"card": "b", "total": "3.5"})]);
    let (mut rows, mut page) = (0, server.json("/v1/tables/payments?limit=1"));
    while let Some(cursor) = page["next_cursor"].as_str() {
        (rows, page) = (rows + 1, server.json(&format!("/v1/tables/payments?limit=1&cursor={cursor}")));
    }
    assert_eq!(rows + page["rows"].as_array().unwrap().len(), 5, "equal rows are rows too");
    assert_mentions(&server.get("/v1/tables/payments.csv").1, &["ts,card,amount", "\"'=1+1,", "150.25"]);
    assert_mentions(&server.get("/v1/tables").1, &["big_payments", "totals", "hot_keys"]);
    for hidden in ["weir_migrations", "system.users", "payments%60%20--"] {
        assert_eq!(server.get(&format!("/v1/tables/{hidden}")).0, 404);
    }
}

#[test]
fn migrating_shows_its_ddl_adds_columns_and_drops_nothing() {
    let weir = Installation::new();
    weir.write("own.sql", PIPELINE);
    let tables = || {
        weir.select("SELECT name, create_table_query FROM system.tables WHERE database = currentDatabase() ORDER BY name")
    };
    assert_mentions(
        &weir.prints("migrate own.sql --dry-run"),
        &["CREATE TABLE IF NOT EXISTS `totals`", "`payments_view`"],
    );
    assert_mentions(&weir.succeeds("migrate own.sql"), &["Created the table totals"]);
    assert_mentions(&weir.succeeds("migrate own.sql"), &["already in place"]);
    run_over(&weir, &[("old", "1")]);

    weir.edit("own.sql", "SELECT ts, card, amount FROM", "SELECT ts, card, length(card) AS digits FROM");
    let before = tables();
    assert_mentions(
        &weir.prints("migrate own.sql --dry-run"),
        &["ADD COLUMN IF NOT EXISTS `digits` Nullable("],
    );
    assert_eq!(tables(), before);
    assert_mentions(&weir.succeeds("migrate own.sql"), &["Added digits to the table payments"]);
    run_over(&weir, &[("newer", "2")]);
    let rows = weir
        .select("SELECT card, toFloat64(amount) > 0 AS has_amount, digits FROM payments_view ORDER BY ts");
    let expected: [Value; 2] = [
        json!({"card": "old", "has_amount": 1, "digits": null}),
        json!({"card": "newer", "has_amount": null, "digits": 5}),
    ];
    assert_eq!(rows, expected);
}
