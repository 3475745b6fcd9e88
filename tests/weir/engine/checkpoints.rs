//! What survives a restart, and what is refused.

use serde_json::json;
use weir_engine::{Arrival, Ending, Recovery};

use super::world::{T0, World};
use crate::support::{assert_mentions, assert_same_rows, repository};

const MINUTE: i64 = 60_000;

const DAILY: &str = "
    CREATE VIEW daily AS
    SELECT hop(INTERVAL '1 minute', INTERVAL '1 day') AS window, k, sum(n) AS total, max(ts) AS seen FROM events GROUP BY 1, 2;
    INSERT INTO results SELECT k, total FROM daily WHERE total > 1000 AND seen >= window.end - INTERVAL '1 minute';";

/// Has run `DAILY` over two claims of 10, and holds one more that is not yet due.
fn half_way() -> World {
    let world = World::new(1, 2);
    for (partition, ts) in [(0, T0 - 600 * MINUTE), (1, T0 - 5 * MINUTE), (0, T0 + 2 * MINUTE)] {
        world.produce(partition, ts, json!({"ts": ts, "k": "a", "n": 10}));
    }
    assert_eq!(world.run_until(DAILY, T0 + MINUTE).unwrap(), Ending::Stopped);
    world.state().now_ms = T0 + 3 * MINUTE;
    world.state().until_ms = i64::MAX;
    world
}

#[test]
fn a_new_threshold_sink_view_name_or_thread_count_keeps_the_day() {
    let world = half_way();
    // Whatever counts now must come from the checkpoint.
    world.state().topic.iter_mut().for_each(|partition| partition[0].1.clear());
    let changed = DAILY
        .replace("1000", "25")
        .replace("daily", "renamed")
        .replace("INTO results SELECT k,", "INTO other SELECT upper(k) AS k,");
    world
        .run(&format!("CREATE TABLE other WITH (connector = 'simulated'); {changed}"), |config| {
            config.threads = 3
        })
        .unwrap();
    assert_eq!(world.rows("other"), [json!({"k": "A", "total": 30})]);
}

#[test]
fn a_change_that_state_cannot_survive_names_the_view_and_can_be_rebuilt() {
    for (from, to, threshold, total) in [
        ("sum(n)", "sum(n * 100)", "2500", 3000),
        ("'1 day'", "'1 hour'", "15", 20),
        ("FROM events", "FROM events WHERE n > 0", "25", 30),
    ] {
        let (world, changed) = (half_way(), DAILY.replace(from, to).replace("1000", threshold));
        assert_mentions(&world.run(&changed, |_| {}).unwrap_err().to_string(), &["`daily`", "--rebuild"]);
        world.run(&changed, |config| config.recovery = Recovery::Rebuild).unwrap();
        assert_eq!(world.rows("results"), [json!({"k": "a", "total": total})]);
        assert_eq!(world.stats().records["events"].read, 1);
    }
}

#[test]
fn a_finished_state_does_nothing_more_unless_started_over() {
    let (world, sql) = (half_way(), DAILY.replace("1000", "25"));
    assert_eq!(world.run(&sql, |_| {}).unwrap(), Ending::Finished);
    world.produce(0, T0 + 3 * MINUTE, json!({"ts": T0 + 3 * MINUTE, "k": "b", "n": 99}));
    assert_eq!(world.run(&sql, |config| config.arrival = Arrival::Live).unwrap(), Ending::AlreadyFinished);
    assert_eq!(world.rows("results").len(), 1);
    assert_eq!(world.run(&sql, |config| config.recovery = Recovery::StartOver).unwrap(), Ending::Finished);
    assert_eq!(world.rows("results").len(), 3);
}

#[test]
fn damage_to_any_file_is_mended_from_kafka_and_is_never_a_fresh_start() {
    let sql = DAILY.replace("1000", "25");
    let damages: [fn(&mut Vec<u8>); 3] =
        [|file| file.clear(), |file| file.truncate(file.len() - 1), |file| *file.last_mut().unwrap() ^= 1];
    let count = half_way().state().files.len();
    assert!(count >= 2);
    for (index, damage) in
        (0..count).flat_map(|index| damages.map(Some).into_iter().chain([None]).map(move |of| (index, of)))
    {
        let world = half_way();
        let mut files = world.state().files.clone();
        let name = files.keys().nth(index).unwrap().clone();
        match damage {
            Some(damage) => damage(files.get_mut(&name).unwrap()),
            None => drop(files.remove(&name)),
        }
        world.state().files = files.clone();
        let ledger = world.state().ledger.take();
        assert_mentions(
            &world.run(&sql, |_| {}).unwrap_err().to_string(),
            &["is damaged", "cannot be rebuilt"],
        );
        assert_eq!(world.state().files, files);
        world.state().ledger = ledger;
        world.run(&sql, |_| {}).unwrap();
        assert_eq!(world.rows("results"), [json!({"k": "a", "total": 30})]);
    }
}

#[test]
fn a_later_format_is_refused() {
    let world = half_way();
    let ledger = world.state().ledger.clone();
    world
        .state()
        .ledger
        .iter_mut()
        .for_each(|(head, _)| *head = head.replace(r#""format":2"#, r#""format":9"#));
    assert_mentions(&world.run(DAILY, |_| {}).unwrap_err().to_string(), &["entry in Kafka has format 9"]);
    world.state().ledger = ledger;
    world.state().files.values_mut().next().unwrap()["weir-checkpoint ".len()] = b'9';
    assert_mentions(&world.run(DAILY, |_| {}).unwrap_err().to_string(), &["format 9", "Upgrade Weir"]);
}

#[test]
fn a_full_disk_stops_at_the_last_good_checkpoint() {
    let (world, sql) = (half_way(), DAILY.replace("1000", "25"));
    world.state().disk_is_full = true;
    assert_mentions(
        &world.run(&sql, |_| {}).unwrap_err().to_string(),
        &["cannot write the checkpoint", "no storage space"],
    );
    world.state().disk_is_full = false;
    assert!(world.rows("results").is_empty());
    world.run(&sql, |_| {}).unwrap();
    assert_eq!(world.rows("results"), [json!({"k": "a", "total": 30})]);
}

#[test]
fn a_checkpoint_writes_what_is_new_and_nothing_while_idle() {
    let world = World::new(1, 1);
    (0..20_000)
        .for_each(|key| world.produce(0, T0, json!({"ts": T0 - MINUTE, "k": key.to_string(), "n": 1})));
    world.produce(0, T0 + MINUTE, json!({"ts": T0 + MINUTE, "k": "new", "n": 1}));
    world.state().largest_batch = 20_000;
    let written_until = |until_ms| {
        world.run_until(DAILY, until_ms).unwrap();
        std::mem::take(&mut world.state().bytes_written)
    };
    let first = written_until(T0 + MINUTE / 2);
    // Only the manifests of the start and the stop.
    assert!(written_until(T0 + MINUTE * 3 / 4) < first / 20);
    written_until(T0 + 2 * MINUTE);
    world.produce(0, T0 + 2 * MINUTE, json!({"ts": T0 + 2 * MINUTE, "k": "7", "n": 1}));
    assert!((1..first / 10).contains(&written_until(T0 + 4 * MINUTE)));
}

/// Uses every kind of reducer, so that a change to the layout of any state shows.
const EVERY_STATE: &str = "
    INSERT INTO results
    SELECT hop(INTERVAL '1 hour', INTERVAL '3 hours') AS window, k, g, count(*) AS rows, sum(n) AS total, avg(x) AS mean,
           sum(CAST(x AS DECIMAL(12, 3))) AS exact, max(ts) AS seen, last_value(x ORDER BY ts, id) AS last,
           first_value(id) FILTER (WHERE n > 5) AS first, count(DISTINCT n) AS kinds, median(x) AS middle, var_pop(x) + 1 AS spread
    FROM events WHERE lower(k) <> 'k0' GROUP BY 1, 2, 3";

/// Format 1 holds floats, or lists of values, for most of this.
const FRACTIONS: &str = "
    INSERT INTO results
    SELECT hop(INTERVAL '1 hour', INTERVAL '3 hours') AS window, g * 0.5 AS half, sum(n * 1.5) AS total, avg(n) AS mean,
           sum(n * 0.5) FILTER (WHERE n > 9) AS rare, avg(n * 0.25) AS quarter, max(n + 0.5) AS high, median(n) AS middle,
           round(avg(CAST(x AS DECIMAL(12, 3))), 4) AS price, sum(CAST(x AS DECIMAL(12, 3)) / 2) AS share,
           count(DISTINCT n / 2.0) AS kinds, extract(epoch FROM sum(ts - TIMESTAMP '2025-12-01')) AS age
    FROM events WHERE n > 0.5 AND x < 12.25 GROUP BY 1, 2";

fn sql_of(fixture: &std::path::Path) -> &'static str {
    if fixture.to_string_lossy().ends_with("fractions") { FRACTIONS } else { EVERY_STATE }
}

/// Each folder under `tests/fixtures/checkpoints` was written by a released format. To add one,
/// name it in `WRITE_CHECKPOINT_FIXTURE`. Never change or remove one.
#[test]
fn checkpoints_of_every_released_format_open() {
    let world = || {
        let world = World::new(1, 2);
        for index in 0..200 {
            let (ts, k, x) =
                (T0 - (300 - index) * MINUTE, format!("k{}", index % 3), (index * 37 % 101) as f64 / 8.0);
            let event = json!({"ts": ts, "k": k, "g": index % 2, "n": index * 7 % 11, "x": x, "id": index});
            world.produce(index as usize % 2, if index < 100 { T0 } else { T0 + MINUTE }, event);
        }
        world
    };
    let folders = repository("tests/fixtures/checkpoints");
    if let Some(name) = std::env::var_os("WRITE_CHECKPOINT_FIXTURE") {
        // Stopping while the sinks are down leaves the results in the checkpoint's outbox.
        let (world, folder) = (world(), folders.join(name));
        world.state().outages.insert("results", 0..i64::MAX);
        world
            .run(sql_of(&folder), |config| {
                (config.arrival, config.checkpoint_interval) =
                    (Arrival::Live, std::time::Duration::from_secs(3));
                world.state().until_ms = T0 + MINUTE / 2;
            })
            .unwrap();
        std::fs::create_dir_all(&folder).unwrap();
        world
            .state()
            .files
            .iter()
            .for_each(|(file, bytes)| std::fs::write(folder.join(file), bytes).unwrap());
    }
    let mut opened = 0;
    for folder in std::fs::read_dir(folders).unwrap().map(|folder| folder.unwrap().path()) {
        let (undisturbed, resumed) = (world(), world());
        undisturbed.state().now_ms = T0 + MINUTE;
        undisturbed.run(sql_of(&folder), |_| {}).unwrap();
        for file in std::fs::read_dir(&folder).unwrap().map(Result::unwrap) {
            resumed
                .state()
                .files
                .insert(file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap());
        }
        assert!(resumed.state().files.keys().any(|file| file.starts_with("outbox")));
        resumed.state().now_ms = T0 + MINUTE;
        resumed.run(sql_of(&folder), |config| config.threads = 2).unwrap();
        assert_eq!(resumed.stats().records["events"].read, 100);
        assert_same_rows(&folder.to_string_lossy(), &resumed.rows("results"), &undisturbed.rows("results"));
        opened += 1;
    }
    assert_eq!(opened, 8);
}
