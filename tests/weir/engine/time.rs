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
fn silence_closes_windows_and_a_backlog_an_hour_later_counts_in_whole_ones() {
    let world = World::new(1, 4);
    (0..4).for_each(|partition| steady(&world, partition, partition as i64..partition as i64 + 1));
    // The shipper returns with one partition's backlog a moment before the others'.
    for (partition, second) in (0..4).cycle().zip(5..45) {
        world.produce(partition, T0 + HOUR + partition as i64 * 700, event(T0 + second * SECOND));
    }
    world.run_until(COUNTS, T0 + 60 * SECOND).unwrap();
    assert_eq!(counts(&world), [(5, 4), (10, 4)]);
    world.state().now_ms = T0 + HOUR - 20 * SECOND;
    world.run_until(COUNTS, T0 + HOUR + 20 * SECOND).unwrap();
    assert_eq!(
        counts(&world),
        [(5, 4), (10, 4), (15, 10), (20, 10), (25, 10), (30, 10), (35, 10), (40, 10), (45, 10), (50, 5)]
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
        let sql = "CREATE TABLE final WITH (connector = 'simulated', grace = '0 seconds');
                   INSERT INTO final SELECT window.end AS e, count(*) AS c FROM (
                     SELECT tumble(INTERVAL '10 seconds') AS window, id, count(*) FROM events GROUP BY 1, 2) GROUP BY window";
        world.run(sql, |_| {}).unwrap();
        assert_none_set_aside(&world);
        assert_eq!(world.rows("final").iter().map(|row| row["c"].as_i64().unwrap()).sum::<i64>(), 2 * rows);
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
    assert_eq!(counts(&world)[1..12], Vec::from_iter((2..=12).map(|slide| (slide * 5, 20))));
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
    assert_eq!(counts(&world), [(5, 10), (10, 20), (15, 20), (20, 20), (25, 10)]);
    assert!(world.stats().services["events"].retries > 0);
}

/// Partition 1's producer finds the new leader long after the pipeline and the other producer have.
fn outage_with_a_slow_producer() -> World {
    let world = World::new(1, 2);
    world.state().grace_ms = Some(0);
    world.state().broker_down = T0 + 20 * SECOND..T0 + 30 * SECOND;
    for (partition, back_at) in [(0, 30), (1, 80)] {
        for second in 0..100 {
            // What has piled up arrives over some seconds.
            let at_ms = if second < 20 { 0 } else { back_at * SECOND + (second - 20) * 100 };
            world.produce(partition, T0 + at_ms.max(second * SECOND), event(T0 + second * SECOND));
        }
    }
    world
}

#[test]
fn a_partition_waits_for_producers_that_an_outage_has_held_up() {
    for (start_at, restart_at) in [(0, None), (17, None), (0, Some(22))] {
        let world = outage_with_a_slow_producer();
        world.state().now_ms = T0 + start_at * SECOND;
        for until in restart_at.into_iter().chain([130]) {
            world.run_until(COUNTS, T0 + until * SECOND).unwrap();
        }
        assert_none_set_aside(&world);
        assert_eq!(counts(&world)[1..20], Vec::from_iter((2..=20).map(|slide| (slide * 5, 20))));
    }
}

#[test]
fn an_outage_makes_the_clock_wait_for_no_empty_partition_and_not_for_ever_for_another() {
    let last_result = |flows_until: i64, run_until: i64| {
        let world = World::new(1, 2);
        world.state().broker_down = T0 + 20 * SECOND..T0 + 30 * SECOND;
        steady(&world, 0, 0..200);
        steady(&world, 1, 0..flows_until);
        world.run_until(COUNTS, T0 + run_until * SECOND).unwrap();
        counts(&world).last().unwrap().0
    };
    assert_eq!(last_result(0, 39), 35);
    assert_eq!(last_result(20, 89), 15);
    assert_eq!(last_result(20, 99), 95);
}

#[test]
fn a_row_from_the_future_does_not_make_others_late() {
    for (ahead_ms, rejected) in [(2 * HOUR, 1), (100 * 365 * 24 * HOUR, 1), (240 * SECOND, 0)] {
        let world = World::new(1, 1);
        steady(&world, 0, 0..3);
        world.produce(0, T0 + 2 * SECOND, event(T0 + ahead_ms));
        steady(&world, 0, 3..20);
        world.run_until(COUNTS, T0 + 120 * SECOND).unwrap();
        // The silence after the stray row does not follow it either.
        assert_eq!(counts(&world), [(5, 5), (10, 10), (15, 10), (20, 10), (25, 5)]);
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
fn in_silence_the_clock_keeps_the_pace_of_wall_time() {
    let world = World::new(1, 2);
    // Rows of yesterday, so that wall time is long past their window.
    (0..2).for_each(|second| world.produce(0, T0, event(T0 - 24 * HOUR + second * SECOND)));
    let sql =
        COUNTS.replace("hop(INTERVAL '5 seconds', INTERVAL '10 seconds')", "tumble(INTERVAL '1 minute')");
    world.run_until(&sql, T0 + 60 * SECOND).unwrap();
    assert_eq!(counts(&world), []);
    // The idle time passes once more after the restart, but the clock is where it was.
    world.run_until(&sql, T0 + 75 * SECOND).unwrap();
    assert_eq!(counts(&world), [(60 - 24 * 3600, 2)]);
}

#[test]
fn rows_seven_seconds_apart_on_a_quiet_topic_each_raise_their_alert() {
    let sql = "INSERT INTO results SELECT k FROM (
                 SELECT hop(INTERVAL '30 seconds', INTERVAL '1 day') AS window, k, sum(n) AS total, max(ts) AS seen
                 FROM events GROUP BY 1, 2)
               WHERE total > 100 AND seen >= window.end - INTERVAL '30 seconds'";
    for (written_after_ms, partitions) in [(0, 1), (0, 4), (48 * HOUR, 1), (48 * HOUR, 4)] {
        let world = World::new(1, partitions);
        for claim in 0..4 {
            let at = T0 + claim * 7 * SECOND;
            let row = json!({"ts": at - written_after_ms, "k": claim.to_string(), "n": 101});
            world.produce(claim as usize % partitions, at, row);
        }
        world.run_until(sql, T0 + 45 * SECOND).unwrap();
        assert_eq!(world.rows("results"), ["0", "1", "2", "3"].map(|k| json!({"k": k})));
        assert_none_set_aside(&world);
    }
}

const LATEST: &str = "INSERT INTO results SELECT window.end AS e, k, c FROM (
    SELECT hop(INTERVAL '1 second', INTERVAL '60 seconds') AS window, k, count(*) AS c FROM events GROUP BY 1, 2)";

/// The end of the newest window of a key, in seconds after `T0`.
fn newest(world: &World, key: &str) -> Option<i64> {
    let rows = world.rows("results");
    rows.iter().filter(|row| row["k"] == key).map(|row| (time_ms(&row["e"]) - T0) / SECOND).max()
}

#[test]
fn a_partition_whose_feed_is_ten_minutes_slow_holds_no_other_back() {
    let world = World::new(1, 3);
    for tenth in 0..600 {
        let at = T0 + tenth * 100;
        (0..2).for_each(|partition| world.produce(partition, at, json!({"ts": at, "k": "punctual"})));
        world.produce(2, at, json!({"ts": at - 600 * SECOND, "k": "slow"}));
    }
    for seconds in [20, 40] {
        world.run_until(LATEST, T0 + seconds * SECOND).unwrap();
        assert!(newest(&world, "punctual").unwrap() >= seconds - 5);
        let lagging = world.stats().partitions.into_values().map(|partition| partition.lagging);
        assert_eq!(Vec::from_iter(lagging), [false, false, true]);
    }
    // Its own rows are within the grace.
    assert!(newest(&world, "slow").unwrap() >= 40 - 600);
    assert_none_set_aside(&world);
}

#[test]
fn a_slow_feed_does_not_keep_busy_partitions_from_the_present() {
    let world = World::new(1, 2);
    // More rows lie between the slow feed and the present than a partition may be ahead.
    (0..90_000).for_each(|row| world.produce(0, T0, json!({"ts": T0 - 90 * SECOND + row, "k": "punctual"})));
    for tenth in 0..300 {
        let at = T0 + tenth * 100;
        world.produce(0, at, json!({"ts": at, "k": "punctual"}));
        world.produce(1, at, json!({"ts": at - 600 * SECOND, "k": "slow"}));
    }
    world.state().largest_batch = 20_000;
    world.run_until(LATEST, T0 + 25 * SECOND).unwrap();
    assert!(newest(&world, "punctual").unwrap() >= 20);
}

#[test]
fn in_a_replay_the_slowest_partition_holds_the_clock() {
    let world = World::new(1, 2);
    for tenth in 0..300 {
        let at = T0 + tenth * 100;
        world.produce(0, at, json!({"ts": at - HOUR, "k": "ahead"}));
        world.produce(1, at, json!({"ts": at - 2 * HOUR, "k": "behind"}));
    }
    world.run_until(LATEST, T0 + 25 * SECOND).unwrap();
    assert_eq!(newest(&world, "ahead"), None);
    assert!(newest(&world, "behind").is_some());
}

#[test]
fn in_a_replay_a_lone_row_a_week_ahead_counts_and_makes_none_late() {
    let start = T0 - 30 * 24 * HOUR;
    let sql = format!(
        "CREATE TABLE final WITH (connector = 'simulated', grace = 'none'); {}",
        COUNTS.replace("results", "final")
    );
    for stray_at in [0, 1, 12] {
        let world = World::new(1, 1);
        for second in 0..30 {
            if second == stray_at {
                world.produce(0, T0, event(start + 7 * 24 * HOUR));
            }
            world.produce(0, T0, event(start + second * SECOND));
        }
        world.state().largest_batch = 1;
        world.run(&sql, |_| {}).unwrap();
        assert_none_set_aside(&world);
        assert_eq!(
            Vec::from_iter(world.rows("final").iter().map(|row| row["c"].as_i64().unwrap())),
            [5, 10, 10, 10, 10, 10, 5, 1, 1]
        );
    }
}

#[test]
fn a_last_row_far_ahead_closes_the_windows_before_it_once_all_is_silent() {
    let world = World::new(1, 1);
    for ts in [0, SECOND, 600 * SECOND] {
        world.produce(0, T0, event(T0 - HOUR + ts));
    }
    world.run_until(COUNTS, T0 + 7 * SECOND).unwrap();
    assert_eq!(counts(&world), [(-3595, 2), (-3590, 2)]);
}

#[test]
fn after_a_silence_one_fresh_row_ahead_of_the_backlog_makes_none_of_it_late() {
    let world = World::new(1, 1);
    steady(&world, 0, 0..3);
    world.produce(0, T0 + HOUR, event(T0 + HOUR));
    (10..20).for_each(|second| world.produce(0, T0 + HOUR + SECOND, event(T0 + second * SECOND)));
    world.run_until(COUNTS, T0 + 60 * SECOND).unwrap();
    world.state().now_ms = T0 + HOUR - SECOND;
    world.run_until(COUNTS, T0 + HOUR + 30 * SECOND).unwrap();
    assert_none_set_aside(&world);
    assert_eq!(counts(&world), [(5, 3), (10, 3), (15, 5), (20, 10), (25, 5)]);
}
