//! Sinks that are missing, down or misbehaving.

mod redis_servers;
mod redis_values;

use std::sync::atomic::Ordering;

use super::proxy::{Mischief, Proxy};
use super::{COPY, assert_copied, copying, produce_ids};
use crate::support::assert_mentions;
use crate::support::services::Installation;

fn exception(status: &str, code: u32, text: &str, name: &str) -> Mischief {
    let body = format!("Code: {code}. DB::Exception: {text}. ({name}) (version 26.1.1.1 (official build))\n");
    Mischief::Answer(format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len()))
}

#[test]
fn clickhouse_errors_and_lost_replies_are_retried_without_doubling() {
    let mut weir = copying();
    let (proxy, url) = Proxy::before(&weir.clickhouse_url);
    weir.set("clickhouse_url", url);
    proxy.inserts.lock().unwrap().extend([
        exception("200 OK", 241, "Memory limit exceeded", "MEMORY_LIMIT_EXCEEDED"),
        exception("500 Internal Server Error", 252, "Too many parts (3001)", "TOO_MANY_PARTS"),
        Mischief::LoseTheReply,
        Mischief::LoseTheReply,
    ]);
    produce_ids(&weir, 0, 0..50);
    assert_mentions(
        &weir.succeeds("run copy.sql --until-caught-up"),
        &["Memory limit exceeded", "the service is back"],
    );
    assert!(proxy.inserts.lock().unwrap().is_empty());
    assert_copied(&weir, 0..50);
}

#[test]
fn a_job_waits_for_a_sink_says_so_and_carries_on() {
    for (setting, service) in [("clickhouse_url", "history"), ("redis_url", "latest")] {
        let mut weir = copying();
        let (proxy, url) =
            Proxy::before(if service == "history" { &weir.clickhouse_url } else { &weir.redis_url });
        weir.set(setting, url);
        let wait_then = |ids| {
            let process = weir.start("run copy.sql");
            process.await_ready();
            proxy.is_down.store(true, Ordering::SeqCst);
            produce_ids(&weir, 0, ids);
            process.await_log("waiting for a service");
            assert_eq!((process.page("/health").0, process.page("/ready").0), (200, 503));
            assert_mentions(
                &process.page("/metrics").1,
                &[&format!("weir_sink_down{{pipeline=\"copy\",service=\"{service}\"}} 1")],
            );
            process
        };
        assert_mentions(&wait_then(0..5).stop(), &["carries on from the last checkpoint"]);
        assert_eq!(weir.offsets("copy", "events")[&0].0, Some(0));
        proxy.is_down.store(false, Ordering::SeqCst);
        let process = weir.start("run copy.sql");
        weir.await_no_lag("copy", "events");
        process.stop();
        let process = wait_then(5..9);
        proxy.is_down.store(false, Ordering::SeqCst);
        weir.await_no_lag("copy", "events");
        process.stop();
        assert_copied(&weir, 0..9);
    }
}

#[test]
fn a_sink_that_is_refused_keeps_its_rows_while_the_others_go_on() {
    let weir = copying();
    let other =
        COPY[..COPY.find("INSERT INTO history").unwrap()].replace("topic = 'copies'", "topic = 'others'");
    weir.write("other.sql", other).succeeds("migrate other.sql");
    let process = weir.start("run copy.sql other.sql");
    process.await_ready();
    weir.database().execute("RENAME TABLE history TO hidden", &[]).unwrap();
    produce_ids(&weir, 0, 0..5);
    process.await_log("UNKNOWN_TABLE");
    produce_ids(&weir, 0, 5..8);
    weir.await_rows("others", 8);
    weir.await_rows("copies", 8);
    assert_eq!(process.page("/ready").0, 503);
    assert_eq!(weir.offsets("copy", "events")[&0].0, Some(0));
    drop(process);
    weir.database().execute("RENAME TABLE hidden TO history", &[]).unwrap();
    weir.succeeds("run copy.sql --until-caught-up");
    assert_copied(&weir, 0..8);
}

#[test]
fn what_is_missing_gives_one_message_that_says_what_to_do() {
    let run = "run copy.sql --until-caught-up";
    let bare = Installation::new();
    assert_mentions(&bare.write("copy.sql", COPY).fails(run), &["has no topic", "weir migrate"]);
    let weir = copying();
    let (proxy, closed) = Proxy::before(&weir.redis_url);
    proxy.is_down.store(true, Ordering::SeqCst);
    let closed = closed.split('/').nth(2).unwrap();
    for (setting, value) in [
        ("kafka_brokers", closed.to_owned()),
        ("redis_url", format!("redis://:hunter2@{closed}")),
        ("clickhouse_url", format!("http://u:hunter2@{closed}")),
    ] {
        let error = weir.fails(&format!("{run} --set {setting}={value}"));
        assert_mentions(&error, &[closed, &format!("Check that it is running, and the setting {setting}")]);
        assert!(error.matches("error: copy").count() == 1 && !error.contains("hunter2"), "{error}");
    }
    let after = |change: &str| {
        weir.database().execute(change, &[]).unwrap();
        weir.fails(run)
    };
    assert_mentions(
        &after("ALTER TABLE history MODIFY SETTING non_replicated_deduplication_window = 0"),
        &["would take a retried insert twice"],
    );
    assert_mentions(&after("DROP TABLE history"), &["has no table `history`", "weir migrate"]);
    assert_mentions(&after(&super::HISTORY.replace("id", "other")), &["has no column `id`"]);
}

#[test]
fn a_hash_gets_a_field_per_row_and_a_row_without_its_key_is_set_aside() {
    let weir = copying();
    let hash = "target = 'hash', 'target.key_prefix' = 'notes:', 'target.key_column' = 'note', 'target.field_column' = 'id', 'target.ttl_secs' = 600";
    weir.edit("copy.sql", "target = 'string', 'target.key' = 'id:{id}'", hash);
    weir.edit("copy.sql", "latest SELECT id", "latest SELECT *");
    weir.produce(
        "events",
        [r#"{"id":1,"note":"a b\r\n"}"#, r#"{"id":2,"note":"a b\r\n"}"#, r#"{"id":3}"#]
            .map(|event| (0, event)),
    );
    weir.succeeds("run copy.sql --until-caught-up");
    assert_eq!(redis::cmd("HLEN").arg("notes:a b\r\n").query(&mut weir.redis()), Ok(2));
    assert!(
        (1..=600).contains(&redis::cmd("TTL").arg("notes:a b\r\n").query::<i64>(&mut weir.redis()).unwrap())
    );
    assert_mentions(&weir.await_rows("dead_letters", 1)[0].to_string(), &["Redis needs `note`"]);
}
