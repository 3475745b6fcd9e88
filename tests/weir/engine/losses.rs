//! A state that is lost, a sink that is down or emptied, and an edit that is rebuilt while the job runs.

use std::collections::BTreeSet;

use rand::prelude::*;
use serde_json::{Value, json};
use weir_engine::{Arrival, Ending, Recovery, Stamp};

use super::world::{T0, World};
use crate::support::{assert_mentions, assert_same_rows, time_ms};

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;

/// Two rules into one sink, and the first into two others.
const RULES: &str = "
    CREATE TABLE latest WITH (connector = 'simulated');
    CREATE TABLE history WITH (connector = 'simulated');
    CREATE VIEW short AS
    SELECT 'short' AS rule, window.end AS e, total FROM (SELECT tumble(INTERVAL '10 seconds') AS window, sum(n) AS total FROM events GROUP BY 1);
    CREATE VIEW long AS
    SELECT 'long' AS rule, window.end AS e, total FROM (SELECT hop(INTERVAL '10 seconds', INTERVAL '5 minutes') AS window, sum(n) AS total FROM events GROUP BY 1);
    INSERT INTO results SELECT * FROM short UNION ALL SELECT * FROM long;
    INSERT INTO history SELECT * FROM short;
    INSERT INTO latest SELECT * FROM short;";

/// Has an event each second for `minutes`, and one bad record in each.
fn steady(minutes: i64) -> World {
    let world = World::new(1, 2);
    for second in 0..minutes * 60 {
        let ts = T0 + second * SECOND;
        world.produce(
            second as usize % 2,
            ts,
            json!({"ts": ts, "k": (second / 45).to_string(), "n": 1, "id": second}),
        );
        if second % 60 == 30 {
            world.produce(0, ts, format!("bad {second}"));
        }
    }
    world
}

fn finish(world: &World, sql: &str) {
    world.state().until_ms = i64::MAX;
    world.state().now_ms = T0 + 100 * MINUTE;
    assert_eq!(world.run(sql, |_| {}).unwrap(), Ending::Finished);
}

fn undisturbed(minutes: i64, sql: &str) -> World {
    let world = steady(minutes);
    finish(&world, sql);
    world
}

#[track_caller]
fn assert_same_sinks(world: &World, like: &World) {
    for table in ["results", "history", "dead_letters"] {
        assert_same_rows(table, &world.rows(table), &like.rows(table));
    }
    let (own, other) = (world.state().inserted.clone(), like.state().inserted.clone());
    other.iter().for_each(|(table, rows)| assert_same_rows(table, &own[table], rows));
    assert_eq!(world.state().written, like.state().written.clone());
}

fn of_rule(world: &World, rule: &str) -> Vec<Value> {
    world.rows("results").into_iter().filter(|row| row["rule"] == rule).collect()
}

#[test]
fn a_sink_that_is_down_holds_up_no_other_and_catches_up_in_few_writes() {
    for down in ["history", "latest", "dead_letters"] {
        let world = steady(20);
        world.state().outages.insert(down, T0 + MINUTE..T0 + 15 * MINUTE);
        world.run_until(RULES, T0 + 10 * MINUTE).unwrap();
        assert_eq!(of_rule(&world, "short").len(), 59, "{down}");
        let behind = Vec::from_iter(
            world.stats().backlogs.into_iter().filter(|(_, of)| of.rows > 0).map(|(sink, _)| sink),
        );
        assert_eq!(behind, [down]);
        assert!(world.state().files.len() < 40);
        let writes = world.state().tokens.len();
        world.state().now_ms = T0 + 15 * MINUTE;
        world.run_until(RULES, T0 + 15 * MINUTE + 5 * SECOND).unwrap();
        assert!(world.state().tokens.len() - writes < 30);
        finish(&world, RULES);
        assert_same_sinks(&world, &undisturbed(20, RULES));
    }
}

#[test]
fn a_full_outbox_stops_the_reading_and_loses_nothing() {
    let world = steady(20);
    world.state().outages.insert("history", T0 + MINUTE..T0 + 15 * MINUTE);
    let run_until = |until_ms| {
        world.state().until_ms = until_ms;
        world
            .run(RULES, |config| (config.arrival, config.outbox_limit_bytes) = (Arrival::Live, 5000))
            .unwrap();
    };
    run_until(T0 + 10 * MINUTE);
    assert!(world.stats().is_outbox_full() && world.stats().outbox_bytes() < 10_000);
    assert!(of_rule(&world, "short").len() < 20);
    run_until(T0 + 16 * MINUTE);
    assert_eq!(of_rule(&world, "short").len(), 95);
    finish(&world, RULES);
    assert_same_sinks(&world, &undisturbed(20, RULES));
}

#[test]
fn a_sink_cannot_be_dropped_while_rows_wait_for_it() {
    let world = steady(3);
    world.state().outages.insert("history", 0..i64::MAX);
    world.run_until(RULES, T0 + MINUTE).unwrap();
    let without = RULES.replace("INSERT INTO history SELECT * FROM short;", "");
    assert_mentions(
        &world.run(&without, |_| {}).unwrap_err().to_string(),
        &["undelivered rows", "`history`"],
    );
}

#[test]
fn an_emptied_mirror_gets_what_is_still_live_even_from_a_rebuilt_state() {
    for loses_state in [false, true] {
        let world = steady(40);
        world.state().lifetime_ms = 30 * MINUTE;
        world.run_until(RULES, T0 + 39 * MINUTE).unwrap();
        world.state().flush();
        if loses_state {
            world.state().files.clear();
        }
        world.run_until(RULES, T0 + 39 * MINUTE + 8 * SECOND).unwrap();
        let ends =
            world.state().written.clone().into_iter().map(|row| time_ms(&row.parse::<Value>().unwrap()["e"]));
        let ends = BTreeSet::from_iter(ends.map(|end_ms| (end_ms - T0) / SECOND));
        assert!((540..=550).contains(ends.first().unwrap()), "{ends:?}");
        assert_eq!(ends.len() as i64, (39 * 60 - ends.first().unwrap()) / 10 + 1);
        assert_eq!(world.stats().restores["latest"], 1);
        // Found whole, it is left alone.
        world.run_until(RULES, T0 + 40 * MINUTE).unwrap();
        assert!(world.stats().restores.is_empty());
    }
}

#[test]
fn a_state_that_is_lost_at_any_step_is_rebuilt_with_each_sinks_backlog() {
    let reference = undisturbed(3, RULES);
    let mut random = StdRng::seed_from_u64(1);
    for step in (1..900).step_by(7) {
        let world = steady(3);
        let down = *["results", "history", "latest", "dead_letters", "none"].choose(&mut random).unwrap();
        world.state().outages.insert(down, T0 + random.random_range(0..MINUTE)..T0 + 3 * MINUTE);
        world.state().crash_at = Some(step);
        assert_mentions(&world.run_until(RULES, T0 + 3 * MINUTE).unwrap_err().to_string(), &["crash"]);
        world.state().crash_at = None;
        world.state().files.clear();
        finish(&world, RULES);
        assert_same_sinks(&world, &reference);
    }
}

#[test]
fn a_state_that_is_lost_while_it_is_taken_over_is_rebuilt() {
    let world = steady(3);
    world.state().outages.insert("history", T0 + MINUTE..T0 + 3 * MINUTE);
    world.run_until(RULES, T0 + 2 * MINUTE).unwrap();
    world.state().loses_files_at_takeover = true;
    finish(&world, RULES);
    assert!(!world.state().loses_files_at_takeover);
    assert_same_sinks(&world, &undisturbed(3, RULES));
}

#[test]
fn a_rebuild_reads_back_only_as_far_as_windows_and_their_grace_need() {
    let world = steady(60);
    (world.state().lifetime_ms, world.state().grace_ms) = (0, Some(MINUTE));
    world.run_until(RULES, T0 + 50 * MINUTE).unwrap();
    world.state().files.clear();
    world.state().retained_from_ms = T0 + 35 * MINUTE;
    world.run_until(RULES, T0 + 51 * MINUTE).unwrap();
    assert!(world.stats().withheld.is_empty());
    finish(&world, RULES);
    assert_same_sinks(&world, &undisturbed(60, RULES));
}

#[test]
fn a_rebuild_begins_where_the_pipeline_began() {
    let world = steady(10);
    (world.state().begins_at_ms, world.state().now_ms) = (T0 + 2 * MINUTE, T0 + 2 * MINUTE);
    world.run_until(RULES, T0 + 4 * MINUTE).unwrap();
    world.state().files.clear();
    finish(&world, RULES);
    let first =
        of_rule(&world, "long").into_iter().find(|row| time_ms(&row["e"]) == T0 + 5 * MINUTE).unwrap();
    assert_eq!(first["total"], 180);
}

/// Has lost its state at minute 10, when Kafka had only the last two minutes.
fn beyond_retention(sql: &str) -> World {
    let world = steady(20);
    world.run_until(sql, T0 + 10 * MINUTE).unwrap();
    world.state().files.clear();
    world.state().retained_from_ms = T0 + 8 * MINUTE;
    world
}

#[test]
fn results_that_lack_deleted_rows_are_withheld_rule_by_rule() {
    let (world, reference) = (beyond_retention(RULES), undisturbed(20, RULES));
    world.run_until(RULES, T0 + 11 * MINUTE).unwrap();
    let withheld = world.stats().withheld;
    assert_eq!(Vec::from_iter(withheld.keys()), ["long"]);
    let until_ms = withheld["long"] / 1_000_000;
    assert!((T0 + 13 * MINUTE - 2 * SECOND..T0 + 13 * MINUTE + 20 * SECOND).contains(&until_ms));
    // A restart remembers.
    finish(&world, RULES);
    assert_same_rows("short", &of_rule(&world, "short"), &of_rule(&reference, "short"));
    let mut complete = of_rule(&reference, "long");
    complete.retain(|row| !(T0 + 10 * MINUTE..=until_ms).contains(&time_ms(&row["e"])));
    assert_same_rows("long", &of_rule(&world, "long"), &complete);
}

#[test]
fn incomplete_results_are_published_when_the_user_says_so() {
    let world = beyond_retention(RULES);
    world.run_until(RULES, T0 + 11 * MINUTE).unwrap();
    world.state().until_ms = T0 + 12 * MINUTE + 5 * SECOND;
    world.run(RULES, |config| (config.arrival, config.publishes_incomplete) = (Arrival::Live, true)).unwrap();
    assert!(world.stats().withheld.is_empty());
    assert_eq!(of_rule(&world, "long").last().unwrap()["total"], 240);
}

#[test]
fn totals_without_a_bound_are_withheld_for_good_and_then_given_whole() {
    let sql = "CREATE TABLE totals (k BIGINT PRIMARY KEY, rows BIGINT) WITH (connector = 'simulated');
        INSERT INTO totals SELECT id % 2 AS k, count(*) AS rows FROM events GROUP BY 1;";
    let world = steady(20);
    world.run_until(sql, T0 + 10 * MINUTE).unwrap();
    let (before, complete) = (world.rows("totals").len(), world.state().ledger.clone());
    world.state().files.clear();
    world.state().retained_from_ms = T0 + 8 * MINUTE;
    world.run_until(sql, T0 + 25 * MINUTE).unwrap();
    assert_eq!((world.rows("totals").len(), world.stats().withheld["totals"]), (before, i64::MAX));
    world.state().until_ms = T0 + 26 * MINUTE;
    world.run(sql, |config| (config.arrival, config.publishes_incomplete) = (Arrival::Live, true)).unwrap();
    assert_eq!(
        Vec::from_iter(world.rows("totals")[before..].iter().map(|row| row["rows"].clone())),
        [360, 360]
    );

    // With all its records, the sink goes on as if nothing had happened.
    let mut state = world.state();
    (state.files, state.ledger, state.retained_from_ms) = (Default::default(), complete, 0);
    state.committed.get_mut("totals").unwrap().truncate(before);
    drop(state);
    finish(&world, sql);
    assert_eq!(world.table("totals", &["k"]), [json!({"k": 0, "rows": 600}), json!({"k": 1, "rows": 600})]);
}

#[test]
fn a_lost_state_is_not_rebuilt_with_sql_that_would_leave_stale_totals() {
    let sql = "CREATE TABLE totals (k BIGINT PRIMARY KEY, rows BIGINT) WITH (connector = 'simulated');
        INSERT INTO totals SELECT id % 2 AS k, count(*) AS rows FROM events GROUP BY 1;";
    let (world, edited) = (steady(1), sql.replace("count(*)", "2 * count(*)"));
    world.run_until(sql, T0 + 2 * MINUTE).unwrap();
    world.state().files.clear();
    for (other, sink) in [(&edited, "`totals`"), (&sql.replace("totals", "sums"), "`sums`")] {
        let refusal = world.run_until(other, T0 + 3 * MINUTE).unwrap_err().to_string();
        assert_mentions(&refusal, &[sink, "the SQL that ran last"]);
    }
    world.run_until(sql, T0 + 3 * MINUTE).unwrap();
    finish(&world, &edited);
    assert_eq!(world.table("totals", &["k"]), [json!({"k": 0, "rows": 60}), json!({"k": 1, "rows": 60})]);
}

#[test]
fn only_the_sessions_that_began_among_deleted_rows_are_withheld() {
    let sql = "INSERT INTO results SELECT k, rows FROM (
        SELECT session(INTERVAL '20 seconds') AS window, CASE WHEN id < 720 AND id % 3 = 0 THEN 'long' ELSE k END AS k, count(*) AS rows
        FROM events GROUP BY 1, 2)";
    let world = beyond_retention(sql);
    finish(&world, sql);
    let mut whole = undisturbed(20, sql).rows("results");
    whole.retain(|row| row["k"] != "long");
    assert_same_rows("sessions", &world.rows("results"), &whole);
}

#[test]
fn an_older_copy_is_rebuilt_and_a_strangers_state_is_left_alone() {
    let world = steady(5);
    world.run_until(RULES, T0 + MINUTE).unwrap();
    let older = world.state().files.clone();
    world.run_until(RULES, T0 + 2 * MINUTE).unwrap();

    let stranger = steady(5);
    stranger.run_until(RULES, T0 + MINUTE).unwrap();
    let strangers = stranger.state().files.clone();
    world.state().files = strangers.clone();
    assert_mentions(&world.run(RULES, |_| {}).unwrap_err().to_string(), &["another state folder"]);
    assert_eq!(world.state().files, strangers);

    world.state().files = older;
    finish(&world, RULES);
    assert_same_sinks(&world, &undisturbed(5, RULES));
}

#[test]
fn what_an_earlier_version_wrote_is_never_written_again_unasked() {
    let world = steady(1);
    world.state().former_stamp = Some(Stamp::first(false));
    assert_mentions(
        &world.run(RULES, |_| {}).unwrap_err().to_string(),
        &["earlier version", "may replace stored"],
    );
    assert!(world.state().files.is_empty());
}

/// Runs `before` for 30 minutes, and `after` from then on. Reading that far back takes over a minute.
fn edited(before: &str, after: &str, crashes: bool) -> World {
    let (world, mut random) = (steady(40), StdRng::seed_from_u64(1));
    world.run_until(before, T0 + 30 * MINUTE).unwrap();
    world.state().largest_batch = 3;
    let short = of_rule(&world, "short").len();
    let long = of_rule(&world, "long").len();
    world.state().until_ms = T0 + 30 * MINUTE + 25 * SECOND;
    world
        .run(after, |config| (config.arrival, config.recovery) = (Arrival::Live, Recovery::Rebuild))
        .unwrap();
    assert_eq!((of_rule(&world, "short").len(), of_rule(&world, "long").len()), (short + 3, long));
    for _ in 0..if crashes { 6 } else { 0 } {
        let steps = world.state().steps;
        world.state().crash_at = Some(steps + random.random_range(1..500));
        drop(world.run_until(after, T0 + 38 * MINUTE));
    }
    world.state().crash_at = None;
    world.run_until(after, T0 + 39 * MINUTE).unwrap();
    assert!(of_rule(&world, "long").len() > long + 50, "it has not caught up");
    finish(&world, after);
    world
}

#[test]
fn other_rules_flow_while_an_edited_one_is_rebuilt_and_that_one_misses_nothing() {
    let per_event = RULES.replace(
        "SELECT 'long' AS rule, window.end AS e, total FROM (SELECT hop(INTERVAL '10 seconds', INTERVAL '5 minutes') AS window, sum(n) AS total FROM events GROUP BY 1)",
        "SELECT 'long' AS rule, ts AS e, sum(n) OVER (ORDER BY ts RANGE INTERVAL '5 minutes' PRECEDING) AS total FROM events",
    );
    for (before, from, to) in [
        (RULES, "'5 minutes'", "'20 minutes'"),
        (RULES, "'5 minutes') AS window, sum(n)", "'5 minutes') AS window, sum(2 * n)"),
        (&per_event, "'5 minutes'", "'20 minutes'"),
    ] {
        let after = before.replace(from, to);
        let (old, new) = (undisturbed(40, before), undisturbed(40, &after));
        for crashes in [false, true] {
            let world = edited(before, &after, crashes);
            assert_same_rows("short", &of_rule(&world, "short"), &of_rule(&new, "short"));
            let (got, mut expected) = (of_rule(&world, "long"), of_rule(&old, "long"));
            let edit_ms = got
                .iter()
                .filter(|row| expected.contains(row))
                .map(|row| time_ms(&row["e"]))
                .filter(|&at| at < T0 + 31 * MINUTE)
                .max()
                .unwrap();
            assert!((T0 + 30 * MINUTE - 11 * SECOND..=T0 + 30 * MINUTE).contains(&edit_ms));
            expected.retain(|row| time_ms(&row["e"]) <= edit_ms);
            expected.extend(of_rule(&new, "long").into_iter().filter(|row| time_ms(&row["e"]) > edit_ms));
            assert_same_rows(to, &got, &expected);
        }
    }
}

#[test]
fn an_edit_that_reaches_back_beyond_retention_is_withheld_too() {
    let world = steady(40);
    world.run_until(RULES, T0 + 20 * MINUTE).unwrap();
    world.state().retained_from_ms = T0 + 10 * MINUTE;
    let after = RULES.replace("'5 minutes'", "'20 minutes'");
    world.state().until_ms = T0 + 39 * MINUTE;
    world
        .run(&after, |config| (config.arrival, config.recovery) = (Arrival::Live, Recovery::Rebuild))
        .unwrap();
    let since_edit = Vec::from_iter(
        of_rule(&world, "long").into_iter().filter(|row| time_ms(&row["e"]) >= T0 + 20 * MINUTE),
    );
    assert!(since_edit.len() > 50 && since_edit.iter().all(|row| row["total"] == 1200));
}
