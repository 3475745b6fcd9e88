//! The clock's promises, in simulated time.

use serde_json::{Value, json};

use super::world::{T0, World};
use crate::support::{assert_mentions, time_ms};

const SECOND: i64 = 1000;
const HOUR: i64 = 3600 * SECOND;

const COUNTS: &str = "INSERT INTO results SELECT window.end AS e, c FROM (
    SELECT hop(INTERVAL '5 seconds', INTERVAL '10 seconds') AS window, count(*) AS c FROM events WHERE k = 'a' GROUP BY 1)";

fn event(ts: i64) -> Value {
    json!({"ts": ts, "k": "a"})
}

/// Each window's end in seconds after `T0`, and its count.
fn counts(world: &World) -> Vec<(i64, i64)> {
    world
        .rows("results")
        .iter()
        .map(|row| ((time_ms(&row["e"]) - T0) / SECOND, row["c"].as_i64().unwrap()))
        .collect()
}

/// One row a second, each written at its own time.
fn steady(world: &World, partition: usize, seconds: std::ops::Range<i64>) {
    seconds.for_each(|second| world.produce(partition, T0 + second * SECOND, event(T0 + second * SECOND)));
}

#[track_caller]
fn assert_none_set_aside(world: &World) {
    assert_eq!(world.rows("dead_letters"), [] as [Value; 0]);
}

#[test]
fn windows_close_when_only_one_of_four_partitions_has_data() {
    let world = World::new(1, 4);
    steady(&world, 2, 0..60);
    world.run_until(COUNTS, T0 + 19 * SECOND).unwrap();
    assert_eq!(counts(&world), [(5, 5), (10, 10), (15, 10)]);
    let stats = world.stats();
    assert_eq!(
        Vec::from_iter(stats.partitions.values().map(|partition| (partition.idle, partition.holds_clock))),
        [(true, false), (true, false), (false, true), (true, false)]
    );
}

#[test]
fn silence_closes_the_newest_slide_and_a_backlog_an_hour_later_counts() {
    let world = World::new(1, 4);
    (0..4).for_each(|partition| steady(&world, partition, partition as i64..partition as i64 + 1));
    // The shipper returns with one partition's backlog a moment before the others'.
    for (partition, second) in (0..4).cycle().zip(5..45) {
        world.produce(partition, T0 + HOUR + partition as i64 * 700, event(T0 + second * SECOND));
    }
    world.run_until(COUNTS, T0 + 60 * SECOND).unwrap();
    assert_eq!(counts(&world), [(5, 4)]);
    world.state().now_ms = T0 + HOUR - 20 * SECOND;
    world.run_until(COUNTS, T0 + HOUR + 20 * SECOND).unwrap();
    assert_eq!(
        counts(&world),
        [(5, 4), (10, 9), (15, 10), (20, 10), (25, 10), (30, 10), (35, 10), (40, 10), (45, 10)]
    );
    assert_none_set_aside(&world);
}

#[test]
fn silence_does_not_close_a_slide_before_the_wall_clock_has_passed_it() {
    let world = World::new(1, 1);
    steady(&world, 0, 0..1);
    steady(&world, 0, 50..51);
    let sql =
        COUNTS.replace("hop(INTERVAL '5 seconds', INTERVAL '10 seconds')", "tumble(INTERVAL '1 minute')");
    world.run_until(&sql, T0 + 70 * SECOND).unwrap();
    assert_eq!(counts(&world), [(60, 2)]);
}

#[test]
fn a_backlog_with_partitions_hours_apart_has_no_late_row_and_flat_memory() {
    let peak_bytes = |rows: i64| {
        let world = World::new(1, 2);
        for (partition, start) in [T0 - 9 * HOUR, T0 - 3 * HOUR].into_iter().enumerate() {
            (0..rows)
                .for_each(|row| world.produce(partition, T0, json!({"ts": start + row * 10, "id": row})));
        }
        world.state().largest_batch = 8000;
        let sql = "INSERT INTO results SELECT window.end AS e, count(*) AS c FROM (
                     SELECT tumble(INTERVAL '10 seconds') AS window, id, count(*) FROM events GROUP BY 1, 2) GROUP BY window";
        world.run(sql, |_| {}).unwrap();
        assert_none_set_aside(&world);
        assert_eq!(counts(&world).iter().map(|(_, count)| count).sum::<i64>(), 2 * rows);
        world.state().largest_state_bytes
    };
    let (short, long) = (peak_bytes(80_000), peak_bytes(240_000));
    assert!(long < short * 3 / 2, "{short} bytes grew to {long}");
}

#[test]
fn an_unread_partition_is_not_idle() {
    let world = World::new(1, 2);
    steady(&world, 0, 0..60);
    steady(&world, 1, 0..60);
    world.state().stalled = Some((1, T0..T0 + 50 * SECOND));
    world.run_until(COUNTS, T0 + 80 * SECOND).unwrap();
    assert_none_set_aside(&world);
    assert_eq!(counts(&world)[1..], Vec::from_iter((2..=12).map(|slide| (slide * 5, 20))));
}

#[test]
fn a_broker_that_is_down_is_not_silence() {
    let world = World::new(1, 2);
    (0..2).for_each(|partition| steady(&world, partition, 0..3));
    // The producers could not write either, and catch up one after the other.
    for (partition, at) in [(0, 41), (1, 43)] {
        (3..20).for_each(|second| world.produce(partition, T0 + at * SECOND, event(T0 + second * SECOND)));
    }
    world.state().broker_down = T0 + 3 * SECOND..T0 + 40 * SECOND;
    world.run_until(COUNTS, T0 + 60 * SECOND).unwrap();
    assert_none_set_aside(&world);
    assert_eq!(counts(&world), [(5, 10), (10, 20), (15, 20), (20, 20)]);
    assert!(world.stats().services["events"].retries > 0);
}

#[test]
fn a_row_from_the_future_does_not_make_others_late() {
    for (ahead_ms, rejected) in [(2 * HOUR, 1), (100 * 365 * 24 * HOUR, 1), (240 * SECOND, 0)] {
        let world = World::new(1, 1);
        steady(&world, 0, 0..3);
        world.produce(0, T0 + 2 * SECOND, event(T0 + ahead_ms));
        steady(&world, 0, 3..20);
        // Silence after the stray row must not follow it either.
        (20..30).for_each(|second| world.produce(0, T0 + 100 * SECOND, event(T0 + second * SECOND)));
        world.run_until(COUNTS, T0 + 120 * SECOND).unwrap();
        assert_eq!(counts(&world), [(5, 5), (10, 10), (15, 10), (20, 10), (25, 10), (30, 10)]);
        assert_eq!(world.rows("dead_letters").len(), rejected);
        world
            .rows("dead_letters")
            .iter()
            .for_each(|letter| assert_mentions(&letter.to_string(), &["over an hour ahead"]));
    }
}

#[test]
fn a_replayed_row_cannot_outrun_its_records_timestamp() {
    let world = World::new(1, 1);
    steady(&world, 0, 0..3);
    world.produce(0, T0 + 2 * SECOND, event(T0 + 240 * SECOND));
    world.produce(0, T0 + 2 * SECOND, event(T0 + 2 * HOUR));
    steady(&world, 0, 3..20);
    world.state().now_ms = T0 + 24 * HOUR;
    world.state().largest_batch = 1;
    world.run(COUNTS, |_| {}).unwrap();
    assert_eq!(counts(&world), [(5, 5), (10, 10), (15, 10), (20, 10), (25, 5), (245, 1), (250, 1)]);
    assert_mentions(&world.rows("dead_letters")[0].to_string(), &["ahead of the Kafka record's timestamp"]);
}

#[test]
fn rows_that_are_all_filtered_out_still_move_the_clock() {
    let world = World::new(1, 1);
    world.produce(0, T0, event(T0 - HOUR));
    (1..100)
        .for_each(|second| world.produce(0, T0, json!({"ts": T0 - HOUR + second * SECOND, "k": "other"})));
    world.run_until(COUNTS, T0 + 3 * SECOND).unwrap();
    assert_eq!(counts(&world), [(-3595, 1), (-3590, 1)]);
}

#[test]
fn a_late_row_is_reported_and_counts_in_the_windows_still_open() {
    let world = World::new(1, 1);
    steady(&world, 0, 0..9);
    world.produce(0, T0 + 9 * SECOND, event(T0 + SECOND));
    steady(&world, 0, 9..15);
    world.run_until(COUNTS, T0 + 30 * SECOND).unwrap();
    assert_eq!(counts(&world), [(5, 5), (10, 11), (15, 10)]);
    let letter = &world.rows("dead_letters")[0];
    assert_eq!(
        (&letter["outcome"], &letter["partition"], &letter["offset"]),
        (&json!("late"), &json!(0), &json!(9))
    );
    let records = world.stats().records["events"];
    assert_eq!((records.read, records.accepted, records.late), (16, 15, 1));
}
