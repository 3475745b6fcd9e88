//! `kill -9` of Weir and of its services, under load. `FAULT_KILLS` makes the run longer.

use std::time::Duration;

use rand::prelude::*;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::jobs::{ALL_JOBS, assert_redis, assert_topics_and_tables, lengthen_lifetimes};
use crate::support::services::{Installation, OwnServices};
use crate::support::{JOBS, eventually};

const SERVICES: [&str; 3] = ["kafka", "redis", "clickhouse"];
const KILLS_PER_SERVICE_RESTART: usize = 4;

#[test]
fn killing_weir_and_its_services_loses_and_doubles_nothing() {
    let kills: usize = std::env::var("FAULT_KILLS").map_or(12, |kills| kills.parse().unwrap());
    let services = OwnServices::up(&SERVICES);
    let mut weir = Installation::on(&|name| services.variable(name));
    drop(lengthen_lifetimes(&mut weir));
    // Low thresholds give every sink rows in every round. The test's own pauses are not silence.
    [("hot_min_hits", 2), ("brute_force_failures", 1), ("max_networks", 1), ("daily_cap", 100)]
        .iter()
        .for_each(|(name, value)| weir.set(name, value));
    JOBS.iter().for_each(|(job, ..)| {
        weir.edit(&format!("pipelines/{job}.sql"), "type = 'source',", "type = 'source', idle_micros = -1,")
    });
    weir.succeeds("migrate");
    weir.succeeds(&format!(
        "generate --output data --start 2026-01-01T00:00:00Z --duration {}s --rate 40 --keys 30",
        20 * kills
    ));
    let inputs = JOBS.map(|(_, table, file, _)| format!("{table}=data/{file}")).join(" ");
    weir.succeeds(&format!("run {ALL_JOBS} --input {inputs} --output expected"));
    let lines = JOBS.map(|(_, topic, file, _)| (weir.topic(topic), weir.read(&format!("data/{file}"))));
    let producer: BaseProducer = weir
        .kafka()
        .set("enable.idempotence", "true")
        .set("reconnect.backoff.max.ms", "500")
        .create()
        .unwrap();

    let (mut random, mut restarts) = (StdRng::seed_from_u64(1), 0);
    for round in 0..kills {
        let mut process =
            weir.start(&format!("run {ALL_JOBS} --checkpoint-interval 50ms --threads {}", 1 + round % 3));
        // Some rounds die while they are still recovering.
        if round % 6 != 4 {
            process.await_ready();
        }
        let load = |parts: std::ops::Range<usize>| {
            for part in parts {
                for (topic, text) in &lines {
                    for (index, line) in text.lines().enumerate().skip(round * 800 + part * 80).take(80) {
                        producer
                            .send(BaseRecord::<(), _>::to(topic).partition(index as i32 % 4).payload(line))
                            .unwrap();
                    }
                }
                producer.poll(Duration::from_millis(40));
            }
        };
        let fatal_part = random.random_range(3..10);
        load(0..2);
        if round % KILLS_PER_SERVICE_RESTART == 1 {
            services.script(&["kill", SERVICES[restarts % 3]]);
            load(2..3);
            services.script(&["start", SERVICES[restarts % 3]]);
            restarts += 1;
            eventually("the pipelines to carry on by themselves", || {
                (process.page("/ready").0 == 200).then_some(())
            });
        } else {
            load(2..3);
        }
        load(3..fatal_part);
        assert!(process.has_ended().is_none() && !process.log().contains("ERROR"), "{}", process.log());
        drop(process);
        load(fatal_part..10);
    }
    producer.flush(Duration::from_secs(120)).unwrap();
    weir.succeeds(&format!("run {ALL_JOBS} --until-caught-up"));

    let expected = |result: &str| weir.rows(&format!("expected/{result}.jsonl"));
    assert_topics_and_tables(&weir, &expected);
    let keys = assert_redis(&mut weir.redis(), &expected);
    assert_eq!(redis::cmd("DBSIZE").query(&mut weir.redis()), Ok(keys));
    assert!(weir.consume("dead_letters").is_empty());
    let rows: usize = JOBS.iter().flat_map(|job| job.3).map(|result| expected(result).len()).sum();
    println!(
        "{kills} kills of Weir and {restarts} of services: {rows} rows in Kafka and ClickHouse and {keys} keys in Redis, none lost or doubled"
    );
}
