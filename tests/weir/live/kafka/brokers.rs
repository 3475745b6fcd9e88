//! One broker of three is lost under live traffic. `BROKER_FAULT_ROUNDS` tries every fault in every role that often.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::{Value, json};

use crate::support::kafka_cluster::KafkaCluster;
use crate::support::services::{Installation, Process, TIMEOUT};
use crate::support::traffic::lines;
use crate::support::{assert_same_rows, eventually, now_ms, time_ms};

/// Without a grace or a key, a window that closes too early stays wrong.
const COUNTS: &str = "
    CREATE TABLE NAME (ts TIMESTAMP NOT NULL, WATERMARK FOR ts AS (ts - INTERVAL '100 milliseconds')) WITH (
      connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'NAME', format = 'json');
    CREATE TABLE NAME_counts WITH (connector = 'kafka', bootstrap_servers = '${kafka_brokers}',
      topic = 'NAME_counts', format = 'json', grace = '0 seconds');
    INSERT INTO NAME_counts SELECT window.end AS window_end, events FROM (
      SELECT tumble(INTERVAL '200 milliseconds') AS window, count(*) AS events FROM NAME GROUP BY 1);";

/// Each pipeline, and the partitions of its topics. Two of the brokers are only followers for `narrow`.
const PIPELINES: [(&str, i32); 2] = [("wide", 3), ("narrow", 1)];
const RUN: &str = "run wide.sql narrow.sql";

#[derive(Clone, Copy, Debug)]
enum Role {
    SourceLeader,
    SourceFollower,
    GroupCoordinator,
    TransactionCoordinator,
    Controller,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Loss {
    Frozen,
    Killed,
    /// Weir is killed at the same instant and started again.
    FrozenWithWeir,
    KilledWithWeir,
}

fn faults() -> Vec<(Loss, Role)> {
    use {Loss::*, Role::*};
    let Ok(rounds) = std::env::var("BROKER_FAULT_ROUNDS") else {
        return vec![
            (Frozen, SourceFollower),
            (Frozen, GroupCoordinator),
            (Frozen, TransactionCoordinator),
            (Killed, Controller),
            (FrozenWithWeir, SourceLeader),
        ];
    };
    let roles = [SourceLeader, SourceFollower, GroupCoordinator, TransactionCoordinator, Controller];
    let round = [Frozen, Killed, FrozenWithWeir, KilledWithWeir].map(|loss| roles.map(|role| (loss, role)));
    round.concat().repeat(rounds.parse().unwrap())
}

#[test]
fn a_lost_broker_only_pauses_results() {
    let cluster = KafkaCluster::up(&[]);
    let weir = Installation::on(&|name| cluster.variable(name));
    for (name, partitions) in PIPELINES {
        weir.write(&format!("{name}.sql"), COUNTS.replace("NAME", name));
        weir.succeeds(&format!("migrate {name}.sql --set topic_partitions={partitions}"));
    }
    let scene = Scene { cluster, weir, is_over: AtomicBool::new(false), arrivals: Mutex::default() };
    std::thread::scope(|threads| {
        let _end = EndOnDrop(&scene.is_over);
        threads.spawn(|| scene.feed());
        threads.spawn(|| scene.watch());
        let mut process = scene.weir.start(RUN);
        for (loss, role) in faults() {
            process = scene.lose_a_broker(process, loss, role);
        }
        process.stop();
    });

    let Scene { weir, .. } = &scene;
    weir.succeeds(&format!("{RUN} --until-caught-up"));
    // What the topics hold, since a producer that retries through a failover may write a record twice.
    for (name, _) in PIPELINES {
        weir.write(&format!("{name}.jsonl"), lines(&weir.consume(name)));
    }
    weir.succeeds(&format!("{RUN} --input wide=wide.jsonl narrow=narrow.jsonl --output expected"));
    assert_eq!(weir.consume("dead_letters"), [] as [Value; 0]);
    for (name, _) in PIPELINES {
        let expected = weir.rows(&format!("expected/{name}_counts.jsonl"));
        assert_same_rows(name, &weir.consume(&format!("{name}_counts")), &expected);
        weir.await_no_lag(name, name);
        println!("{name}: {} results, none lost, doubled or different", expected.len());
    }
}

struct Scene {
    cluster: KafkaCluster,
    weir: Installation,
    is_over: AtomicBool,
    /// By pipeline.
    arrivals: Mutex<[Arrivals; 2]>,
}

#[derive(Default)]
struct Arrivals {
    newest_window_end_ms: i64,
    last_at: Option<Instant>,
    longest_pause: Duration,
}

/// Ends the threads even if the test fails.
struct EndOnDrop<'a>(&'a AtomicBool);

impl Drop for EndOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Scene {
    /// The broker comes back only once results have.
    fn lose_a_broker(&self, mut process: Process, loss: Loss, role: Role) -> Process {
        self.await_results_of(now_ms());
        let broker = self.broker_in(role);
        let is_controller = broker == self.cluster.controller();
        self.arrivals.lock().unwrap().iter_mut().for_each(|of| of.longest_pause = Duration::ZERO);
        let is_frozen = matches!(loss, Loss::Frozen | Loss::FrozenWithWeir);
        self.cluster.tell(if is_frozen { "freeze" } else { "kill" }, broker);
        if matches!(loss, Loss::FrozenWithWeir | Loss::KilledWithWeir) {
            drop(process);
            process = self.weir.start(RUN);
        }
        let lost_at_ms = now_ms();
        eventually("results without that broker", || {
            assert!(process.has_ended().is_none() && !process.log().contains("ERROR"));
            self.has_results_of(lost_at_ms + 1000).then_some(())
        });
        // Even a start that has waited out the loss must know of it, or it would not wait for slower producers.
        process.await_log("service=\"narrow\"");
        // A second pause would belong to the same loss.
        self.await_results_of(now_ms() + 1000);
        let [wide, narrow] = self.arrivals.lock().unwrap().each_ref().map(|of| of.longest_pause);
        let also = if is_controller { ", the controller" } else { "" };
        println!("{loss:?} {role:?} (broker {broker}{also}): results paused for {wide:.1?} and {narrow:.1?}");
        // After a frozen controller, Kafka itself takes 30 s to create a topic.
        if !is_frozen {
            self.assert_new_topics_get_three_replicas();
        }
        self.cluster.tell(if is_frozen { "thaw" } else { "start" }, broker);
        self.cluster.await_all_in_sync();
        process
    }

    fn assert_new_topics_get_three_replicas(&self) {
        let name = format!("new_{}", now_ms());
        self.weir.write("new.sql", COUNTS.replace("NAME", &name));
        self.weir.succeeds("migrate new.sql --set topic_partitions=1");
        assert_eq!(self.cluster.replicas(&self.weir.topic(&name)).all.len(), 3);
    }

    fn broker_in(&self, role: Role) -> i32 {
        let leader_of = |topic: &str| self.cluster.replicas(topic).leader;
        match role {
            Role::SourceLeader => leader_of(&self.weir.topic("narrow")),
            Role::SourceFollower => leader_of(&self.weir.topic("narrow")) % 3 + 1,
            Role::GroupCoordinator => leader_of("__consumer_offsets"),
            Role::TransactionCoordinator => leader_of("__transaction_state"),
            Role::Controller => self.cluster.controller(),
        }
    }

    fn has_results_of(&self, time_ms: i64) -> bool {
        self.arrivals.lock().unwrap().iter().all(|of| of.newest_window_end_ms >= time_ms)
    }

    fn await_results_of(&self, time_ms: i64) {
        eventually("fresh results", || self.has_results_of(time_ms).then_some(()));
    }

    /// Writes to every partition at the present time.
    fn feed(&self) {
        let producer: BaseProducer =
            self.cluster.impatient_client().set("enable.idempotence", "true").create().unwrap();
        while !self.is_over.load(Ordering::Relaxed) {
            let event = json!({"ts": now_ms()}).to_string();
            for (name, partitions) in PIPELINES {
                let topic = self.weir.topic(name);
                for partition in 0..partitions {
                    producer
                        .send(BaseRecord::<(), _>::to(&topic).partition(partition).payload(&event))
                        .unwrap();
                }
            }
            producer.poll(Duration::from_millis(100));
        }
        producer.flush(TIMEOUT).unwrap();
    }

    /// Notes when results can be read with `read_committed`.
    fn watch(&self) {
        let mut config = self.cluster.impatient_client();
        config.set("group.id", "tests").set("enable.auto.commit", "false");
        let consumer: BaseConsumer = config.set("fetch.error.backoff.ms", "100").create().unwrap();
        let topics = PIPELINES.map(|(name, _)| self.weir.topic(&format!("{name}_counts")));
        let mut assigned = TopicPartitionList::new();
        for (topic, (_, partitions)) in topics.iter().zip(PIPELINES) {
            assigned.add_partition_range(topic, 0, partitions - 1);
        }
        assigned.set_all_offsets(Offset::Offset(0)).unwrap();
        consumer.assign(&assigned).unwrap();
        while !self.is_over.load(Ordering::Relaxed) {
            let Some(Ok(record)) = consumer.poll(Duration::from_millis(100)) else { continue };
            let result: Value = serde_json::from_slice(record.payload().unwrap()).unwrap();
            let pipeline = topics.iter().position(|topic| topic == record.topic()).unwrap();
            let arrivals = &mut self.arrivals.lock().unwrap()[pipeline];
            arrivals.newest_window_end_ms = arrivals.newest_window_end_ms.max(time_ms(&result["window_end"]));
            if let Some(before) = arrivals.last_at.replace(Instant::now()) {
                arrivals.longest_pause = arrivals.longest_pause.max(before.elapsed());
            }
        }
    }
}
