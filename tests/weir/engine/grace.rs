//! What a late row changes, for each kind of sink and result.

use serde_json::{Value, json};

use super::world::{T0, World};
use crate::support::{assert_mentions, time_text};

const SECOND: i64 = 1000;

/// Rows of `(second, k, n)`, which arrive two seconds apart, so that each finds the windows before it closed.
fn run(sql: &str, rows: &[(i64, &str, i64)]) -> World {
    let world = World::new(1, 1);
    let start = T0 - 86_400 * SECOND;
    for (index, (second, k, n)) in (0..).zip(rows) {
        world.produce(0, T0 + index * 2 * SECOND, json!({"ts": start + second * SECOND, "k": k, "n": n}));
    }
    world.run_until(sql, T0 + rows.len() as i64 * 2 * SECOND).unwrap();
    world
}

fn end(second: i64) -> String {
    time_text(T0 - 86_400 * SECOND + second * SECOND)
}

/// Each record of a table as `k=total`, with a minus before a deletion.
fn log(world: &World, table: &str) -> Vec<String> {
    let sign = |row: &Value| if row["weir.deleted"] == true { "-" } else { "" };
    world
        .rows(table)
        .iter()
        .map(|row| format!("{}{}={}", sign(row), row["k"].as_str().unwrap(), row["total"]))
        .collect()
}

const SINKS: &str = "
    CREATE TABLE keyed (e TIMESTAMP, k TEXT, total BIGINT, PRIMARY KEY (e, k)) WITH (connector = 'simulated');
    CREATE TABLE final WITH (connector = 'simulated', grace = '0 seconds');
    CREATE VIEW big AS SELECT window.end AS e, k, total FROM (
      SELECT tumble(INTERVAL '10 seconds') AS window, k, sum(n) AS total FROM events GROUP BY 1, 2) WHERE total >= 10;";

#[test]
fn a_late_row_adds_changes_and_removes_results_as_each_sink_allows() {
    let sql = format!("{SINKS} INSERT INTO keyed SELECT * FROM big; INSERT INTO results SELECT * FROM big;");
    let on_time = [(1, "a", 10), (2, "b", 9), (3, "c", 10), (30, "z", 0)];
    let late = [(4, "b", 1), (5, "a", 5), (6, "c", -1), (7, "c", 2), (8, "a", 0)];
    let world = run(&sql, &[&on_time[..], &late].concat());
    assert_eq!(log(&world, "keyed"), ["a=10", "c=10", "b=10", "a=15", "-c=10", "c=11"]);
    assert_eq!(log(&world, "results"), ["a=10", "c=10", "b=10"]);
    assert_eq!(world.rows("dead_letters"), [] as [Value; 0]);
    assert_eq!(world.stats().revising_rows, 5);
}

#[test]
fn a_row_that_one_sink_misses_is_reported_and_still_counts_for_the_other() {
    let sql = format!("{SINKS} INSERT INTO final SELECT * FROM big; INSERT INTO results SELECT * FROM big;");
    let world = run(&sql, &[(1, "a", 9), (30, "z", 0), (2, "a", 1)]);
    assert_eq!((log(&world, "final"), log(&world, "results")), (vec![], vec!["a=10".to_owned()]));
    assert_eq!(world.rows("dead_letters").len(), 1);
}

#[test]
fn a_row_older_than_the_grace_is_reported_and_counts_in_open_windows_only() {
    // The first is kept by time, and the second by key.
    for (width, open) in [(40, 2), (400, 38)] {
        let sql = format!(
            "CREATE TABLE keyed (e TIMESTAMP, total BIGINT, PRIMARY KEY (e)) WITH (connector = 'simulated', grace = '15 seconds');
             INSERT INTO keyed SELECT window.end, total FROM (
               SELECT hop(INTERVAL '10 seconds', INTERVAL '{width} seconds') AS window, sum(n) AS total FROM events GROUP BY 1)"
        );
        let world = run(&sql, &[(1, "a", 1), (29, "a", 0), (2, "a", 100)]);
        let letter = &world.rows("dead_letters")[0];
        assert_eq!((&letter["outcome"], &letter["offset"]), (&json!("late"), &json!(2)));
        assert_mentions(&letter.to_string(), &["grace", "open windows"]);
        let records = world.stats().records["events"];
        assert_eq!((records.read, records.accepted, records.late), (3, 2, 1));
        world.state().until_ms = i64::MAX;
        world.run(&sql, |_| {}).unwrap();
        let totals =
            Vec::from_iter(world.table("keyed", &["e"]).iter().map(|row| row["total"].as_i64().unwrap()));
        assert_eq!(totals, [vec![1, 1], vec![101; open], vec![0, 0]].concat());
    }
}

const RANKING: &str = "
    SELECT window.end AS e, k, total, place FROM (
      SELECT *, row_number() OVER (PARTITION BY window ORDER BY total DESC) AS place FROM (
        SELECT tumble(INTERVAL '10 seconds') AS window, k, sum(n) AS total FROM events GROUP BY 1, 2))
    WHERE place <= 2";

const RANKED_ROWS: &[(i64, &str, i64)] =
    &[(1, "a", 3), (2, "b", 2), (32, "z", 0), (3, "c", 9), (15, "d", 1), (16, "e", 2)];

#[test]
fn a_ranking_is_final_by_default() {
    let world = run(&format!("INSERT INTO results {RANKING}"), RANKED_ROWS);
    assert_eq!(log(&world, "results"), ["a=3", "b=2"]);
    assert_eq!(world.stats().records["events"].late, 3);
}

#[test]
fn with_a_grace_a_ranking_is_one_result_for_its_whole_window() {
    let sql = format!(
        "CREATE TABLE plain WITH (connector = 'simulated', grace = '1 minute');
         CREATE TABLE keyed (e TIMESTAMP, k TEXT, total BIGINT, place BIGINT, PRIMARY KEY (e, k))
           WITH (connector = 'simulated', grace = '1 minute');
         INSERT INTO plain {RANKING}; INSERT INTO keyed {RANKING}"
    );
    let world = run(&sql, RANKED_ROWS);
    assert_eq!(log(&world, "plain"), ["a=3", "b=2", "d=1"]);
    let places =
        world.table("keyed", &["e", "k"]).into_iter().map(|row| json!([row["e"], row["k"], row["place"]]));
    let expected = [(10, "a", 2), (10, "c", 1), (20, "d", 2), (20, "e", 1)];
    assert_eq!(Vec::from_iter(places), expected.map(|(second, k, place)| json!([end(second), k, place])));
}

#[test]
fn a_key_without_the_window_holds_the_row_of_the_newest() {
    let sql = format!(
        "{SINKS} CREATE TABLE newest (e TIMESTAMP, k TEXT PRIMARY KEY, total BIGINT) WITH (connector = 'simulated');
         INSERT INTO newest SELECT * FROM big"
    );
    // The older window changes unseen, and shows again when the newer one loses its row.
    let world =
        run(&sql, &[(1, "a", 10), (11, "a", 20), (40, "z", 0), (2, "a", 1), (12, "a", -20), (3, "a", -11)]);
    assert_eq!(log(&world, "newest"), ["a=10", "a=20", "a=11", "-a=11"]);
}

#[test]
fn a_row_that_finds_its_match_late_stays_one_result() {
    let side = |sign| {
        format!(
            "(SELECT tumble(INTERVAL '10 seconds') AS window, k, sum(n) AS total FROM events WHERE n {sign} 0 GROUP BY 1, 2)"
        )
    };
    let sql = format!(
        "INSERT INTO results SELECT a.k, a.total + coalesce(b.total, 0) AS total
         FROM {} a LEFT JOIN {} b ON a.window = b.window AND a.k = b.k",
        side(">"),
        side("<")
    );
    let world = run(&sql, &[(1, "a", 5), (2, "b", -1), (30, "z", 0), (3, "a", -2), (4, "b", 7)]);
    assert_eq!(log(&world, "results"), ["a=5", "b=6"]);
}

#[test]
fn a_late_row_that_joins_two_sessions_replaces_both() {
    let sql = "
        CREATE TABLE keyed (s TIMESTAMP, k TEXT, total BIGINT, PRIMARY KEY (s, k)) WITH (connector = 'simulated');
        CREATE VIEW visits AS SELECT window.start AS s, k, total FROM (
          SELECT session(INTERVAL '10 seconds') AS window, k, sum(n) AS total FROM events GROUP BY 1, 2);
        INSERT INTO keyed SELECT * FROM visits; INSERT INTO results SELECT * FROM visits";
    let world = run(sql, &[(1, "a", 1), (15, "a", 2), (50, "z", 0), (8, "a", 4)]);
    assert_eq!(log(&world, "keyed"), ["a=1", "a=2", "a=7", "-a=2"]);
    // The session that ends there has been written.
    assert_eq!(log(&world, "results"), ["a=1", "a=2"]);
}
