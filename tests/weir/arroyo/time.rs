//! The watermarks that the relay gives Arroyo.

use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::input_topic::{InputTopic, SECOND_NS, START_NS, of_kind};
use super::{START_MS, counting, start_relay};
use crate::support::services::{Installation, Process};
use crate::support::{assert_mentions, eventually, now_ms};

fn event(time_ms: i64) -> String {
    json!({"ts": time_ms, "name": "a"}).to_string()
}

fn produce_at(weir: &Installation, seconds: &[i64]) {
    weir.produce("events", seconds.iter().map(|second| (0, event(START_MS + second * 1000))));
}

fn marks(records: &[Value]) -> impl Iterator<Item = i64> {
    records.iter().map(|record| record["weir_mark"].as_i64().unwrap())
}

/// Arroyo may drop a row that is behind any watermark before it.
#[track_caller]
fn assert_rows_behind_have_letters(weir: &Installation, input: &InputTopic) -> usize {
    let mut behind = 0;
    for records in input.partitions().values() {
        assert!(marks(records).is_sorted());
        behind +=
            of_kind(records, 0).filter(|row| row["weir_time"].as_i64() < row["weir_mark"].as_i64()).count();
    }
    assert_eq!(weir.consume("dead_letters").len(), behind);
    behind
}

#[test]
fn a_lone_row_far_ahead_makes_no_other_late_until_the_next_row_or_a_long_silence_agrees() {
    let weir = counting();
    let input = InputTopic::create(&weir);
    produce_at(&weir, &[0, 1, 900]);
    let first = start_relay(&weir, "counts.sql");
    input.await_mark(START_NS + 2 * SECOND_NS);
    produce_at(&weir, &[2, 900, 3, 300]);
    input.await_mark(START_NS + 4 * SECOND_NS);

    // The next relay learns of the leap from the commit, and a second leap agrees with the first.
    first.stop();
    let _second = start_relay(&weir, "counts.sql");
    produce_at(&weir, &[600]);
    input.await_mark(START_NS + 301 * SECOND_NS);
    let silent_since = Instant::now();
    let partitions = input.await_mark(START_NS + 601 * SECOND_NS);
    assert!(silent_since.elapsed() > Duration::from_secs(40));
    assert_eq!(of_kind(&partitions[&0], 0).count(), 8);
    assert_eq!(assert_rows_behind_have_letters(&weir, &input), 0);
}

#[test]
fn silence_moves_the_watermark_at_the_pace_of_wall_time_to_the_end_of_the_newest_slide() {
    let weir = counting();
    weir.edit(
        "counts.sql",
        "INTERVAL '1 second', INTERVAL '3 seconds'",
        "INTERVAL '10 seconds', INTERVAL '30 seconds'",
    );
    let input = InputTopic::create(&weir);
    let _relays = [(); 2].map(|()| start_relay(&weir, "counts.sql"));
    let started = Instant::now();
    produce_at(&weir, &[0]);
    eventually("the slide to close", || {
        let mark_ns = input.partitions().values().flat_map(|records| marks(records)).max()?;
        assert!(mark_ns - (START_NS - SECOND_NS) <= started.elapsed().as_nanos() as i64, "it has jumped");
        (mark_ns >= START_NS + 10 * SECOND_NS).then_some(())
    });
    // A backlog counts from the next slide on.
    std::thread::sleep(Duration::from_secs(2));
    input.await_mark(START_NS + 10 * SECOND_NS);
    produce_at(&weir, &[9, 10]);
    weir.await_rows("dead_letters", 1);
    assert_eq!(assert_rows_behind_have_letters(&weir, &input), 1);
}

/// Partition 1's rows are a minute older than partition 0's.
struct SlowFeed {
    weir: Installation,
    input: InputTopic,
    relay: Process,
    /// Of partition 0's rows.
    age_ms: i64,
}

impl SlowFeed {
    fn start(grace: &str, age_ms: i64) -> Self {
        let weir = counting();
        for sink in ["topic = 'counts'", "table = 'history'", "target = 'sorted_set'"] {
            weir.edit("counts.sql", sink, &format!("{sink}, grace = '{grace}'"));
        }
        let input = InputTopic::create(&weir);
        let relay = start_relay(&weir, "counts.sql");
        relay.await_log("relaying");
        Self { weir, input, relay, age_ms }
    }

    /// Feeds both partitions until `wait` returns, and gives the number of rows that were late.
    fn run_until(self, wait: impl FnOnce(&Self)) -> usize {
        let (keep_feeding, stop) = std::sync::mpsc::channel::<()>();
        let (weir, age_ms) = (&self.weir, self.age_ms);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while stop.recv_timeout(Duration::from_millis(100)) == Err(RecvTimeoutError::Timeout) {
                    let newest_ms = now_ms() - age_ms;
                    weir.produce("events", [(0, event(newest_ms)), (1, event(newest_ms - 60_000))]);
                }
            });
            let _until_the_end = keep_feeding;
            wait(&self);
        });
        self.relay.stop();
        assert_rows_behind_have_letters(&self.weir, &self.input)
    }

    /// How far the slow partition's watermark is behind the other's, in seconds.
    fn held_back(&self) -> Option<i64> {
        let partitions = self.input.partitions();
        Some((marks(&partitions[&0]).max()? - marks(&partitions[&1]).max()?) / SECOND_NS)
    }
}

#[test]
fn a_slow_partition_holds_results_back_for_at_most_the_grace() {
    let late = SlowFeed::start("20 seconds", 0).run_until(|feed| {
        eventually("it to be passed", || feed.held_back().filter(|seconds| (10..=20).contains(seconds)));
        feed.weir.await_rows("dead_letters", 3);
        assert_mentions(&feed.relay.log(), &["rows lag behind the others", "partition=1"]);
    });
    assert!(late >= 3);
}

#[test]
fn a_slow_partition_loses_no_row_within_the_grace_or_in_a_replay() {
    let late = SlowFeed::start("2 minutes", 0).run_until(|feed| {
        feed.relay.await_log("rows lag behind the others");
        std::thread::sleep(Duration::from_secs(2));
    });
    assert_eq!(late, 0);
    let late = SlowFeed::start("0 seconds", 3_600_000).run_until(|feed| {
        std::thread::sleep(Duration::from_secs(8));
        assert!(feed.held_back() > Some(40));
    });
    assert_eq!(late, 0);
}
