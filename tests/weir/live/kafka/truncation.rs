//! A broker that loses the end of a partition, as one may when its power fails.

use std::fs::File;

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::live::{COPY, produce_ids, sorted_ids};
use crate::support::assert_mentions;
use crate::support::services::{Installation, OwnServices, TIMEOUT};

#[test]
fn a_partition_that_was_truncated_and_has_grown_again_stops_the_job() {
    let services = OwnServices::up(&["kafka"]);
    let weir = Installation::on(&|name| services.variable(name));
    weir.write("copy.sql", &COPY[..COPY.find("INSERT INTO history").unwrap()]).succeeds("migrate copy.sql");
    let topic = weir.topic("events");
    let log = services.path(&format!("kafka/data/{topic}-0/00000000000000000000.log"));
    produce_ids(&weir, 0, 0..3);
    let kept_bytes = log.metadata().unwrap().len();
    produce_ids(&weir, 0, 3..6);
    produce_ids(&weir, 1, 100..102);
    let read_all = |flags: &str| {
        let process = weir.start(&format!("run copy.sql {flags}"));
        process.await_ready();
        weir.await_no_lag("copy", "events");
        process.stop()
    };
    // Partition 2 gets a record now, and its transaction's marker under the next leader epoch.
    let upstream: BaseProducer = weir.kafka().set("transactional.id", &topic).create().unwrap();
    upstream.init_transactions(TIMEOUT).unwrap();
    read_all("");
    upstream.begin_transaction().unwrap();
    upstream.send(BaseRecord::<(), _>::to(&topic).partition(2).payload(r#"{"id":200}"#)).unwrap();
    upstream.flush(TIMEOUT).unwrap();

    services.script(&["kill", "kafka"]);
    File::options().write(true).open(&log).unwrap().set_len(kept_bytes).unwrap();
    services.script(&["start", "kafka"]);
    upstream.commit_transaction(TIMEOUT).unwrap();
    produce_ids(&weir, 0, 10..15);
    produce_ids(&weir, 1, 102..104);

    let refusal = weir.start("run copy.sql").await_failure();
    assert_mentions(&refusal, &["partition 0", "read up to offset 6", "--skip-gaps"]);
    assert_mentions(&read_all("--skip-gaps"), &["going on from offset 3"]);
    produce_ids(&weir, 2, 201..202);
    read_all("");
    let expected = Vec::from_iter((0..6).chain(10..15).chain(100..104).chain(200..202));
    assert_eq!(sorted_ids(weir.await_rows("copies", expected.len())), expected);
}
