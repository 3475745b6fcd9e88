//! Which state an edit keeps.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::logical_expr::{Volatility, create_udf};
use serde_json::json;
use weir_engine::{Arrival, Recovery};

use super::world::{T0, World};
use crate::support::assert_mentions;

const MINUTE: i64 = 60_000;

/// A window of each kind, over which the test's rows all fall together.
const WINDOWS: [&str; 3] =
    ["tumble(INTERVAL '1 day')", "hop(INTERVAL '1 hour', INTERVAL '1 day')", "session(INTERVAL '1 hour')"];

fn rule(name: &str, window: &str, aggregates: &str) -> String {
    format!(
        "CREATE TABLE {name}_out WITH (connector = 'simulated');
         CREATE VIEW {name} AS SELECT {window} AS window, k, {aggregates} FROM events GROUP BY 1, 2;
         INSERT INTO {name}_out SELECT * EXCLUDE (window) FROM {name};"
    )
}

/// Has run `sql` over rows with the `n` 1, 2 and 4, and holds one of 8. Kafka has since lost the first.
fn half_way(sql: &str, prepare: impl FnOnce(&World)) -> World {
    let world = World::new(1, 1);
    prepare(&world);
    for (minute, n) in [(55, 1), (58, 2), (61, 4), (70, 8)] {
        world.produce(0, T0 + minute * MINUTE, json!({"ts": T0 + minute * MINUTE, "k": "a", "n": n}));
    }
    world.state().now_ms = T0 + 61 * MINUTE;
    world.run_until(sql, T0 + 62 * MINUTE).unwrap();
    let mut state = world.state();
    state.topic[0][0].1.clear();
    state.committed.clear();
    state.now_ms = T0 + 71 * MINUTE;
    state.until_ms = i64::MAX;
    drop(state);
    world
}

#[test]
fn a_new_aggregate_is_rebuilt_alone_and_the_others_keep_their_state() {
    for window in WINDOWS {
        let other = rule("other", window, "count(*) AS c");
        let world =
            half_way(&(rule("edited", window, "sum(n) AS total, last_value(n) AS last") + &other), |_| {});
        let edited = rule("edited", window, "min(n) AS low, sum(n) AS total, last_value(n) AS last") + &other;
        let refusal = world.run(&edited, |_| {}).unwrap_err().to_string();
        assert_mentions(&refusal, &["`edited`"]);
        assert!(!refusal.contains("`other`"));
        world.run(&edited, |config| (config.recovery, config.threads) = (Recovery::Rebuild, 2)).unwrap();
        assert_eq!(
            world.rows("edited_out")[0],
            json!({"k": "a", "low": 2, "total": 15, "last": 8}),
            "{window}"
        );
        assert_eq!(world.rows("other_out")[0], json!({"k": "a", "c": 4}));
    }
}

#[test]
fn the_first_window_of_a_pipeline_is_rebuilt_like_any_other() {
    let copy = "CREATE TABLE copy WITH (connector = 'simulated'); INSERT INTO copy SELECT n FROM events;";
    for window in WINDOWS {
        let world = half_way(copy, |_| {});
        let edited = copy.to_owned() + &rule("added", window, "sum(n) AS total");
        assert_mentions(&world.run(&edited, |_| {}).unwrap_err().to_string(), &["`added`"]);
        world.run(&edited, |config| config.recovery = Recovery::Rebuild).unwrap();
        assert!(world.rows("added_out").contains(&json!({"k": "a", "total": 14})), "{window}");
        assert_eq!(world.rows("copy"), [json!({"n": 8})]);
    }
}

#[test]
fn aggregates_can_be_dropped_and_reordered_without_a_rebuild() {
    for window in WINDOWS {
        let world =
            half_way(&rule("edited", window, "sum(n) AS total, avg(n) AS mean, min(n) AS low"), |_| {});
        world.run(&rule("edited", window, "min(n) AS low, sum(n) AS total"), |_| {}).unwrap();
        assert_eq!(world.rows("edited_out")[0], json!({"k": "a", "low": 1, "total": 15}), "{window}");
    }
}

#[test]
fn a_condition_that_changes_how_a_window_is_kept_keeps_its_state() {
    let sql = |condition: &str| {
        format!(
            "INSERT INTO results SELECT total FROM (SELECT window, k, sum(n) AS total, max(seen) AS seen FROM (
               SELECT {} AS window, k, n, max(ts) AS seen FROM events GROUP BY 1, 2, 3) GROUP BY 1, 2) WHERE {condition}",
            WINDOWS[1]
        )
    };
    let recent = "seen >= window.end - INTERVAL '1 hour'";
    let world = half_way(&sql(recent), |_| {});
    world.run(&sql("total > 0"), |_| {}).unwrap();
    assert_eq!(world.rows("results"), [vec![json!({"total": 15}); 23], vec![json!({"total": 12})]].concat());
    let world = half_way(&sql("total > 0"), |_| {});
    world.run(&sql(recent), |_| {}).unwrap();
    assert_eq!(world.rows("results"), [json!({"total": 15})]);
}

#[test]
fn a_source_table_can_be_renamed() {
    let sql = |name: &str| {
        format!(
            "CREATE TABLE {name} (ts TIMESTAMP, k TEXT, n BIGINT, WATERMARK FOR ts) WITH (connector = 'simulated', topic = 't');
             {}",
            rule("totals", WINDOWS[0], "sum(n) AS total").replace("FROM events", &format!("FROM {name}"))
        )
    };
    let world = half_way(&sql("before"), |_| {});
    world.run(&sql("after"), |_| {}).unwrap();
    assert_eq!(world.rows("totals_out"), [json!({"k": "a", "total": 15})]);
}

#[test]
fn an_edit_to_a_udf_is_noticed_only_where_it_fills_state() {
    let define = |world: &World, source: &str| {
        let same = Arc::new(|arguments: &[datafusion::logical_expr::ColumnarValue]| Ok(arguments[0].clone()));
        let udf = create_udf("same", vec![DataType::Int64], DataType::Int64, Volatility::Immutable, same);
        let functions = &mut world.state().functions;
        functions.scalars = vec![Arc::new(udf)];
        functions.own_sources.insert("same".to_owned(), source.to_owned());
    };
    let sql = rule("before", WINDOWS[0], "sum(same(n)) AS total")
        + &rule("after", WINDOWS[1], "same(sum(n)) AS total");
    let world = half_way(&sql, |world| define(world, "first"));
    define(&world, "second");
    let refusal = world.run(&sql, |_| {}).unwrap_err().to_string();
    assert_mentions(&refusal, &["`before`", "UDF"]);
    assert!(!refusal.contains("`after`"));
}

#[test]
fn an_alert_is_not_raised_again_after_its_threshold_or_its_neighbours_change() {
    let alerts = |rules: &[(&str, i64)]| {
        let rule = |(name, threshold): &(&str, i64)| {
            format!(
                "SELECT '{name}' AS rule, total FROM (SELECT tumble(INTERVAL '{} minutes') AS window, sum(n) AS total
                 FROM events GROUP BY 1) WHERE total > {threshold}",
                name.len()
            )
        };
        format!("INSERT INTO results {}", Vec::from_iter(rules.iter().map(rule)).join(" UNION ALL "))
    };
    let world = World::new(1, 1);
    for (at, minute, n) in [(0, 0, 10), (3, 3, 0), (5, 0, 1)] {
        world.produce(0, T0 + at * MINUTE, json!({"ts": T0 + minute * MINUTE, "n": n}));
    }
    world.run_until(&alerts(&[("aa", 1000), ("b", 5)]), T0 + 4 * MINUTE).unwrap();
    world.run_until(&alerts(&[("b", 10)]), T0 + 6 * MINUTE).unwrap();
    assert_eq!(world.stats().revising_rows, 1);
    assert_eq!(world.rows("results"), [json!({"rule": "b", "total": 10})]);
}

#[test]
fn after_an_edit_a_late_row_still_revises_whole_windows() {
    for window in ["tumble(INTERVAL '1 minute')", "hop(INTERVAL '1 minute', INTERVAL '20 minutes')"] {
        for (aggregates, recovery) in
            [("min(n), sum(n) AS total", Recovery::Resume), ("sum(n + 0 * g) AS total", Recovery::Rebuild)]
        {
            let sql = |aggregates: &str| {
                format!(
                    "CREATE TABLE keyed (e TIMESTAMP PRIMARY KEY, total BIGINT) WITH (connector = 'simulated');
                     INSERT INTO keyed SELECT window.end, total FROM (
                       SELECT {window} AS window, {aggregates} FROM events WHERE n > 0 GROUP BY 1)"
                )
            };
            let world = World::new(1, 1);
            for (at, minute, n) in [(0, 0, 10), (3, 3, 0), (3, 3, 0), (5, 0, 1)] {
                world.produce(0, T0 + at * MINUTE, json!({"ts": T0 + minute * MINUTE, "n": n, "g": 1}));
            }
            world.run_until(&sql("sum(n) AS total, min(n)"), T0 + 5 * MINUTE - 1000).unwrap();
            world.state().until_ms = T0 + 5 * MINUTE + 2000;
            world
                .run(&sql(aggregates), |config| (config.arrival, config.recovery) = (Arrival::Live, recovery))
                .unwrap();
            assert_eq!(world.table("keyed", &["e"])[0]["total"], 11, "{window}, {aggregates}");
        }
    }
}

#[test]
fn a_rebuilt_session_has_its_beginning_however_small_the_steps() {
    let world = World::new(1, 1);
    for row in 0..300 {
        world.produce(0, T0, json!({"ts": T0 - 50 * MINUTE + row * 10_000, "k": "a", "n": 1}));
    }
    world.produce(0, T0 + 9000, json!({"ts": T0, "k": "a", "n": 1}));
    let sql = rule("visits", "session(INTERVAL '1 minute')", "sum(n) AS total");
    world.run_until(&sql, T0 + 4000).unwrap();
    world.state().now_ms = T0 + 10_000;
    world.state().until_ms = i64::MAX;
    let edited = sql.replace("FROM events", "FROM events WHERE n > 0");
    world
        .run(&edited, |config| (config.recovery, config.memory_limit_bytes) = (Recovery::Rebuild, 4096))
        .unwrap();
    assert_eq!(world.rows("visits_out"), [json!({"k": "a", "total": 301})]);
}

#[test]
fn an_edit_during_a_silence_does_not_make_the_backlog_late() {
    let world = World::new(1, 1);
    (0..2).for_each(|_| world.produce(0, T0, json!({"ts": T0, "k": "a", "n": 1})));
    (5..7).for_each(|minute| {
        world.produce(0, T0 + 30 * MINUTE, json!({"ts": T0 + minute * MINUTE, "k": "a", "n": minute}))
    });
    let sql = rule("totals", "tumble(INTERVAL '1 minute')", "sum(n) AS total");
    world.run_until(&sql, T0 + 20 * MINUTE).unwrap();
    world.state().now_ms = T0 + 30 * MINUTE;
    world.state().until_ms = i64::MAX;
    world
        .run(&sql.replace("FROM events", "FROM events WHERE n > 0"), |config| {
            config.recovery = Recovery::Rebuild
        })
        .unwrap();
    assert_eq!(world.rows("totals_out"), [2, 5, 6].map(|total| json!({"k": "a", "total": total})));
}

#[test]
fn removing_one_of_two_rules_over_a_window_neither_repeats_nor_hides_the_others_alerts() {
    let alerts = |rules: &[(&str, i64)]| {
        let rule = |(name, threshold): &(&str, i64)| {
            format!(
                "SELECT '{name}' AS rule, k FROM (SELECT tumble(INTERVAL '1 minute') AS window, k, sum(n) AS total
                 FROM events GROUP BY 1, 2) WHERE total % 10 >= {threshold}"
            )
        };
        format!("INSERT INTO results {}", Vec::from_iter(rules.iter().map(rule)).join(" UNION ALL "))
    };
    let world = World::new(1, 1);
    for (at, minute, k, n) in [
        (0, 0, "both", 7),
        (0, 0, "low", 3),
        (3, 3, "", 0),
        (3, 3, "", 0),
        (5, 0, "both", 1),
        (5, 0, "low", 3),
    ] {
        world.produce(0, T0 + at * MINUTE, json!({"ts": T0 + minute * MINUTE, "k": k, "n": n}));
    }
    world.run_until(&alerts(&[("mild", 2), ("grave", 5)]), T0 + 4 * MINUTE).unwrap();
    world.state().committed.clear();
    world.run_until(&alerts(&[("grave", 5)]), T0 + 6 * MINUTE).unwrap();
    assert_eq!(world.rows("results"), [json!({"rule": "grave", "k": "low"})]);
}
