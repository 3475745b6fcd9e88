//! Each row arrives once, in the table and in whatever it feeds.

use super::{RUN, column, execute, produce, reasons, storing};
use crate::live::proxy::{Mischief, Proxy};
use crate::support::assert_mentions;
use crate::support::services::Installation;

/// The first `lost` inserts reach the server, and their replies do not reach Weir.
fn run_losing_replies(weir: &Installation, lost: usize) {
    let (proxy, url) = Proxy::before(&weir.clickhouse_url);
    proxy.inserts.lock().unwrap().extend((0..lost).map(|_| Mischief::LoseTheReply));
    weir.succeeds(&format!("{RUN} --set clickhouse_url={url}"));
    assert!(proxy.inserts.lock().unwrap().is_empty());
}

#[test]
fn materialized_views_take_a_retried_insert_once_or_are_refused() {
    let weir = storing(
        "CREATE TABLE stored (id Int64, v String) $MERGE_TREE;
         CREATE TABLE `a copy` (id Int64) $MERGE_TREE;
         CREATE MATERIALIZED VIEW copying TO `a copy` AS SELECT id FROM stored;
         CREATE MATERIALIZED VIEW further $MERGE_TREE AS SELECT id FROM `a copy`",
    );
    produce(&weir, 1, &["a", "b"]);
    run_losing_replies(&weir, 2);
    for table in ["stored", "`a copy`", "further"] {
        assert_eq!(column(&weir, table, "id"), ["1", "2"], "{table}");
    }
    execute(
        &weir,
        "CREATE MATERIALIZED VIEW careless ENGINE = MergeTree ORDER BY id AS SELECT id FROM `a copy`",
    );
    let error = weir.fails("check --connect job.sql");
    assert_mentions(&error, &["would take a retried insert twice"]);
    execute(&weir, error.split_once("Run ").unwrap().1);
    weir.succeeds("check --connect job.sql");
}

#[test]
fn a_distributed_table_is_taken_if_its_shards_deduplicate() {
    let weir =
        storing("CREATE TABLE shard (id Int64, v String, CONSTRAINT filled CHECK v != '') $MERGE_TREE");
    let distribute = |key: &str| {
        let engine = format!("Distributed(one_shard, currentDatabase(), shard, {key})");
        execute(&weir, &format!("CREATE OR REPLACE TABLE stored AS shard ENGINE = {engine}"));
    };
    distribute("rand()");
    assert_mentions(&weir.fails(RUN), &["same shard every time"]);
    distribute("cityHash64(id)");
    produce(&weir, 1, &["a", "", "b"]);
    run_losing_replies(&weir, 2);
    assert_eq!(column(&weir, "shard", "v"), ["a", "b"]);
    assert_mentions(&reasons(&weir).concat(), &["`filled`"]);
    execute(&weir, "ALTER TABLE shard RESET SETTING non_replicated_deduplication_window");
    assert_mentions(&weir.fails("check --connect job.sql"), &["`shard` would take a retried insert twice"]);
}

#[test]
fn an_insert_that_left_rows_out_is_retried_without_doubling_rows_or_letters() {
    let weir = storing("CREATE TABLE stored (id Int64, v Int8, CONSTRAINT positive CHECK v > 0) $MERGE_TREE");
    let (proxy, url) = Proxy::before(&weir.clickhouse_url);
    // Each delivery is refused twice, and its third insert is the one that stores.
    let refused =
        || Mischief::Answer("HTTP/1.1 500 Error\r\nContent-Length: 10\r\n\r\nCode: 469.".to_owned());
    proxy.inserts.lock().unwrap().extend([refused(), refused(), Mischief::LoseTheReply]);
    produce(&weir, 1, &["1", "-2", "3"]);
    weir.succeeds(&format!("{RUN} --set clickhouse_url={url}"));
    assert!(proxy.inserts.lock().unwrap().is_empty());
    assert_eq!(column(&weir, "stored", "v"), ["1", "3"]);
    assert_eq!(reasons(&weir).len(), 1);
}
