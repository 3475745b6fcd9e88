//! Editing a project's own UDF between two runs.

use serde_json::json;

use crate::support::assert_mentions;
use crate::support::services::Installation;

const JOB: &str = "
    CREATE TABLE events (ts TIMESTAMP NOT NULL, n BIGINT NOT NULL, WATERMARK FOR ts) WITH (
      connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'events', format = 'json', idle_micros = -1);
    CREATE TABLE totals WITH (connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'totals', format = 'json');
    CREATE VIEW daily AS SELECT tumble(INTERVAL '1 day') AS window, sum(points(n)) AS total FROM events GROUP BY 1;
    INSERT INTO totals SELECT total FROM daily;";

#[test]
fn an_edit_to_a_udf_that_feeds_a_window_is_noticed_and_can_be_rebuilt() {
    let mut weir = Installation::new();
    let cache = weir.path("cache").display().to_string();
    weir.environment.push(("XDG_CACHE_HOME".to_owned(), cache));
    weir.write(
        "udfs/points.rs",
        "use arroyo_udf_plugin::udf;\n\n#[udf]\nfn points(n: i64) -> i64 { n * 10 }\n",
    );
    weir.write("job.sql", JOB).succeeds("migrate job.sql --set topic_partitions=1");
    let send =
        |n: i64| weir.produce("events", [(0, json!({"ts": "2026-01-01T00:00:00Z", "n": n}).to_string())]);
    // The second run shows that an untouched UDF is no change.
    for n in [1, 2] {
        send(n);
        let process = weir.start("run job.sql");
        process.await_records(1);
        process.stop();
    }
    weir.edit("udfs/points.rs", "n * 10", "n * 100");
    send(3);
    assert_mentions(&weir.fails("run job.sql --until-caught-up"), &["`daily`", "--rebuild"]);
    weir.succeeds("run job.sql --until-caught-up --rebuild");
    assert_eq!(weir.consume("totals"), [json!({"total": 600})]);
}
