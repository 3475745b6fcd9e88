//! Crashes and sink faults, against an undisturbed run.

use rand::prelude::*;
use serde_json::Value;
use weir_engine::Ending;

use super::twin::events;
use super::world::{T0, World};

const SQL: &str = "
    CREATE TABLE latest WITH (connector = 'simulated');
    CREATE TABLE copies WITH (connector = 'simulated');
    CREATE VIEW totals AS
    SELECT hop(INTERVAL '5 seconds', INTERVAL '20 seconds') AS window, k, sum(n) AS total, count(DISTINCT g) AS kinds
    FROM events GROUP BY 1, 2;
    INSERT INTO results SELECT * FROM totals;
    INSERT INTO latest SELECT * FROM totals;
    INSERT INTO copies SELECT id FROM events WHERE n > 8;";

fn world(data_seed: u64, count: usize, timing_seed: u64) -> World {
    let (world, mut random) = (World::new(timing_seed, 3), StdRng::seed_from_u64(data_seed));
    for event in events(&mut random, count) {
        let is_bad = random.random_bool(0.03);
        world.produce(random.random_range(0..3), T0, if is_bad { "{".to_owned() } else { event.to_string() });
    }
    world.state().largest_batch = 1 + timing_seed as usize % 5;
    world
}

/// What each of the three sinks holds.
fn contents(world: &World) -> [Vec<String>; 3] {
    let state = world.state();
    let [committed, inserted] = [&state.committed, &state.inserted].map(|tables| {
        let mut rows: Vec<String> = tables.values().flatten().map(Value::to_string).collect();
        rows.sort();
        rows
    });
    [committed, inserted, state.written.iter().cloned().collect()]
}

fn undisturbed(data_seed: u64, count: usize) -> World {
    let world = world(data_seed, count, 0);
    assert_eq!(world.run(SQL, |_| {}).unwrap(), Ending::Finished);
    assert!(["results", "copies"].iter().all(|table| !world.rows(table).is_empty()));
    world
}

/// The steps at which one crash leaves the sinks different from an undisturbed run's.
fn harmful_crashes(forgets_markers: bool) -> Vec<u64> {
    let reference = undisturbed(1, 70);
    let steps = reference.state().steps;
    assert!(steps > 60, "the run is too short to cover the protocol");
    let is_harmful = |&step: &u64| {
        let world = world(1, 70, 0);
        world.state().forgets_markers = forgets_markers;
        world.state().crash_at = Some(step);
        assert!(world.run(SQL, |_| {}).unwrap_err().to_string().contains("crash"));
        world.state().crash_at = None;
        world.run(SQL, |config| config.threads = 2).unwrap();
        contents(&world) != contents(&reference)
    };
    (1..=steps).filter(is_harmful).collect()
}

#[test]
fn a_crash_at_any_one_step_changes_nothing() {
    assert_eq!(harmful_crashes(false), [] as [u64; 0]);
}

#[test]
fn the_simulation_notices_a_sink_that_ignores_stamps() {
    assert!(!harmful_crashes(true).is_empty());
}

#[test]
fn repeated_crashes_and_sink_faults_change_nothing() {
    let mut crashes = 0;
    for seed in 0..30 {
        let (world, mut random) = (world(seed, 150, seed + 1), StdRng::seed_from_u64(seed));
        world.state().fault_rate = 0.15;
        loop {
            let steps = world.state().steps;
            world.state().crash_at = Some(steps + random.random_range(1..80));
            match world.run(SQL, |config| config.threads = random.random_range(1..4)) {
                Ok(_) => break,
                Err(error) => assert!(error.to_string().contains("crash"), "seed {seed}: {error}"),
            }
            crashes += 1;
        }
        assert!(contents(&world) == contents(&undisturbed(seed, 150)), "seed {seed}");
    }
    assert!(crashes > 60, "only {crashes} crashes");
}
