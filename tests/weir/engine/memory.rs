//! State past the memory limit, and work that does not grow with a key's history.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{Accumulator, Volatility, create_udaf};
use serde_json::json;

use super::world::{T0, World};

const SECOND: i64 = 1000;
const DAY: i64 = 86_400 * SECOND;

const DAILY_CAP: &str = "
    INSERT INTO results SELECT window.end AS e, k, total FROM (
      SELECT window, k, sum(n) AS total, max(seen) AS seen FROM (
        SELECT hop(INTERVAL '1 minute', INTERVAL '1 day') AS window, k, id, max(n) AS n, max(ts) AS seen
        FROM events GROUP BY 1, 2, 3)
      GROUP BY 1, 2)
    WHERE total > 12 AND seen >= window.end - INTERVAL '1 minute'";

#[test]
fn state_of_ten_times_the_limit_gives_the_same_results_and_restarts_without_being_read() {
    const LIMIT: usize = 128 << 10;
    let world = || {
        let world = World::new(1, 2);
        for id in 0..30_000 {
            let row = json!({"ts": T0 - DAY + id * 2 * SECOND, "k": format!("user {}", id * 7919 % 6000), "id": id, "n": id % 5});
            world.produce(id as usize % 2, if id < 29_000 { T0 } else { T0 + 600 * SECOND }, row);
        }
        world.state().largest_batch = 500;
        world
    };
    let roomy = world();
    roomy.state().now_ms = T0 + 600 * SECOND;
    roomy.run(DAILY_CAP, |_| {}).unwrap();

    let tight = world();
    let run_until = |until_ms, threads| {
        tight.state().until_ms = until_ms;
        tight.run(DAILY_CAP, |config| {
            config.arrival = if until_ms == i64::MAX { config.arrival } else { weir_engine::Arrival::Live };
            config.memory_limit_bytes = LIMIT;
            config.threads = threads;
        })
    };
    run_until(T0 + 30 * SECOND, 2).unwrap();
    let stats = tight.stats();
    assert!(stats.state_disk_bytes > 10 * LIMIT, "only {} bytes on disk", stats.state_disk_bytes);
    assert!(
        tight.state().largest_state_bytes <= LIMIT,
        "{} bytes in memory",
        tight.state().largest_state_bytes
    );
    let in_files: usize = tight.state().files.values().map(Vec::len).sum();
    assert!(in_files < 2 * stats.state_disk_bytes, "the files hold {in_files} bytes");
    tight.state().bytes_read = 0;
    run_until(T0 + 32 * SECOND, 3).unwrap();
    assert!(tight.state().bytes_read < stats.state_disk_bytes / 4);
    tight.state().now_ms = T0 + 600 * SECOND;
    run_until(i64::MAX, 1).unwrap();
    assert!(roomy.rows("results").len() > 1000);
    assert_eq!(tight.rows("results"), roomy.rows("results"));
    assert_eq!(tight.state().files.len(), 1, "a finished job keeps only its manifest");
}

/// Counts the values that it is given.
#[derive(Debug)]
struct Tally(Arc<AtomicUsize>);

impl Accumulator for Tally {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0.fetch_add(values[0].len(), Ordering::Relaxed);
        Ok(())
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(1_i64.into())
    }

    fn size(&self) -> usize {
        0
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        unreachable!("the engine keeps the values")
    }

    fn merge_batch(&mut self, _states: &[ArrayRef]) -> Result<()> {
        unreachable!("the engine keeps the values")
    }
}

/// Gives the world the aggregate UDF `tally`, and returns how many values it has been given.
fn add_tally(world: &World) -> Arc<AtomicUsize> {
    let values = Arc::<AtomicUsize>::default();
    let counted = Arc::clone(&values);
    let accumulator: datafusion::logical_expr::AccumulatorFactoryFunction =
        Arc::new(move |_| Ok(Box::new(Tally(Arc::clone(&counted)))));
    let udf = create_udaf(
        "tally",
        vec![DataType::Int64],
        DataType::Int64.into(),
        Volatility::Immutable,
        accumulator,
        Arc::default(),
    );
    world.state().functions.aggregates.push(Arc::new(udf));
    values
}

#[test]
fn an_aggregate_udf_is_called_only_for_keys_with_news() {
    let sql =
        "INSERT INTO results SELECT hop(INTERVAL '1 second', INTERVAL '1 minute') AS window, k, tally(n) AS t
               FROM events WHERE k IS NOT NULL GROUP BY 1, 2";
    for is_live in [true, false] {
        let world = World::new(1, 1);
        let values = add_tally(&world);
        (0..20).for_each(|key| world.produce(0, T0, json!({"ts": T0, "k": key.to_string(), "n": 1})));
        (1..70)
            .for_each(|second| world.produce(0, T0 + second * SECOND, json!({"ts": T0 + second * SECOND})));
        if is_live {
            world.run_until(sql, T0 + 70 * SECOND).unwrap();
        } else {
            world.run(sql, |_| {}).unwrap();
        }
        assert_eq!(world.rows("results").len(), 20 * 60);
        assert!(values.load(Ordering::Relaxed) <= 2 * 20, "it was given {values:?} values");
    }
}

#[test]
fn a_busy_keys_history_is_read_once_and_then_only_where_rows_leave() {
    let world = World::new(1, 1);
    let rows = 20_000;
    (0..rows).for_each(|id| {
        world.produce(
            0,
            T0,
            json!({"ts": T0 - rows * SECOND + id * SECOND, "k": "busy", "id": id % 50, "n": 1}),
        )
    });
    for id in 0..200 {
        // One in ten is five minutes late.
        let ts = T0 + id * 3 * SECOND - if id % 10 == 9 { 300 * SECOND } else { 0 };
        world.produce(
            0,
            T0 + id * 3 * SECOND + 20 * SECOND,
            json!({"ts": ts, "k": "busy", "id": id % 50, "n": 1}),
        );
    }
    world.state().largest_batch = 5000;
    let sql = "INSERT INTO results SELECT window.end AS e, c, kinds FROM (
                 SELECT hop(INTERVAL '1 second', INTERVAL '5 hours') AS window, k, count(*) AS c, count(DISTINCT id) AS kinds
                 FROM events GROUP BY 1, 2) WHERE c < 0";
    let bytes_read_until = |until_ms| {
        world.state().until_ms = until_ms;
        let live = |config: &mut weir_engine::Config| {
            config.arrival = weir_engine::Arrival::Live;
            config.memory_limit_bytes = 1200 << 10;
        };
        world.run(sql, live).unwrap();
        std::mem::take(&mut world.state().bytes_read)
    };
    bytes_read_until(T0 + 15 * SECOND);
    let history_bytes = world.stats().state_disk_bytes;
    // Some 600 windows are due meanwhile.
    let read = bytes_read_until(T0 + 620 * SECOND);
    assert!((1..10 * history_bytes).contains(&read), "{read} bytes were read of {history_bytes}");
}
