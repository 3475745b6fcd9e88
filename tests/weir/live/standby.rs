//! Several processes for one pipeline.

use std::sync::atomic::Ordering;

use super::proxy::Proxy;
use super::{assert_copied, copying, produce_ids};
use crate::support::bucket::TestBucket;
use crate::support::services::{Installation, Process, tell_redis, variable};
use crate::support::{assert_mentions, eventually};

fn await_role(process: &Process, role: &str) {
    eventually(role, || (process.health()[0].role.as_deref() == Some(role)).then_some(()));
    process.await_ready();
}

fn copy(weir: &Installation, ids: std::ops::Range<i64>) {
    produce_ids(weir, 0, ids);
    weir.await_no_lag("copy", "events");
}

#[test]
fn a_standby_takes_over_from_a_leader_that_is_stopped_or_killed() {
    let weir = copying();
    // Once it has stopped, another test's process could answer at the default port.
    let first = weir.start("run copy.sql --metrics-listen 127.0.0.1:0");
    copy(&weir, 0..3);
    let second = weir.start("run copy.sql");
    await_role(&second, "standby");
    assert_eq!((first.total("weir_leader"), second.total("weir_leader")), (1, 0));
    let urls = [&first, &second].map(|process| process.url_after("metrics at")).join(" ");
    let words = ["is the leader", "lag: none", "sink `history`: up to date", "is a standby"];
    eventually("the status", || {
        words.iter().all(|word| weir.prints(&format!("status {urls}")).contains(word)).then_some(())
    });
    for other in ["--until-caught-up", "--start-over"] {
        assert_mentions(
            &weir.fails(&format!("run copy.sql {other}")),
            &["another process is running this pipeline"],
        );
    }

    first.stop();
    assert_mentions(&weir.fails(&format!("status {urls}")), &["no `weir run` answers at"]);
    copy(&weir, 3..6);
    let third = weir.start("run copy.sql");
    await_role(&third, "standby");
    drop(second);
    copy(&weir, 6..9);
    weir.start("run copy.sql").await_ready().signal("TERM");
    third.stop();
    assert_copied(&weir, 0..9);
}

#[test]
fn a_lost_machines_standby_carries_on_from_object_storage() {
    let mut weir = copying();
    let bucket = TestBucket::of(&mut weir, &variable);
    let on =
        |machine: &str| weir.start(&format!("run copy.sql --state-dir {} --cache-dir {machine}", bucket.url));
    let leader = on("one");
    copy(&weir, 0..5);
    let standby = on("other");
    await_role(&standby, "standby");
    produce_ids(&weir, 0, 5..10);
    drop(leader);
    std::fs::remove_dir_all(weir.path("one")).unwrap();
    copy(&weir, 10..15);
    assert!(!standby.stop().contains("rebuilt"));
    assert_copied(&weir, 0..15);
}

/// More often than a damaged state is put up with.
#[test]
fn a_leader_and_its_standby_outlast_the_loss_of_their_folder() {
    let weir = copying();
    let leader = weir.start("run copy.sql");
    copy(&weir, 0..1);
    let standby = weir.start("run copy.sql");
    await_role(&standby, "standby");
    for id in 1..5 {
        std::fs::rename(weir.path("state"), weir.path(&format!("lost-{id}"))).unwrap();
        copy(&weir, id..id + 1);
        [&leader, &standby].iter().for_each(|process| _ = process.await_ready());
    }
    for process in [leader, standby] {
        assert!(!process.stop().contains("ERROR"));
    }
    assert_copied(&weir, 0..5);
}

/// It is frozen with rows waiting for Redis and ClickHouse, which come back before it does.
#[test]
fn a_leader_that_was_frozen_writes_nothing_afterwards() {
    for second_state in ["state", "elsewhere"] {
        let weir = copying();
        let proxies = [&weir.redis_url, &weir.clickhouse_url].map(|url| Proxy::before(url));
        let set_down =
            |is_down| proxies.iter().for_each(|(proxy, _)| proxy.is_down.store(is_down, Ordering::SeqCst));
        let first = weir.start(&format!(
            "run copy.sql --set redis_url={} --set clickhouse_url={}",
            proxies[0].1, proxies[1].1
        ));
        copy(&weir, 0..3);
        let second = weir.start(&format!("run copy.sql --state-dir {second_state}"));
        await_role(&second, "standby");
        set_down(true);
        produce_ids(&weir, 0, 3..6);
        weir.await_rows("copies", 6);
        first.signal("STOP");
        copy(&weir, 6..9);
        assert_copied(&weir, 0..9);

        // Neither service would now hide a repeated write.
        tell_redis::<()>(&weir.redis_url, "SET id:4 newer");
        weir.database().execute("TRUNCATE TABLE history", &[]).unwrap();
        set_down(false);
        first.signal("CONT");
        await_role(&first, "standby");
        assert_mentions(&first.log(), &["taken"]);
        assert_eq!(tell_redis::<String>(&weir.redis_url, "GET id:4"), "newer");
        assert!(weir.select("SELECT * FROM history").is_empty());

        second.stop();
        copy(&weir, 9..10);
        first.stop();
        assert_eq!(super::sorted_ids(weir.consume("copies")), Vec::from_iter(0..10));
    }
}

#[test]
fn a_standby_whose_rules_do_not_fit_says_so_while_the_leader_still_runs() {
    let weir = Installation::new();
    weir.succeeds("migrate pipelines/risk_checks.sql");
    let claim = |op: i32| {
        let now = crate::support::now_ms();
        (
            op,
            serde_json::json!({"ts": now, "tag": "t", "op_id": op, "user_id": "u", "amount": 500_000})
                .to_string(),
        )
    };
    weir.produce("rewards", [claim(0), claim(1)]);
    let leader = weir.start("run pipelines/risk_checks.sql");
    weir.await_no_lag("risk_checks", "rewards");
    let changed = "run pipelines/risk_checks.sql --set daily_window_seconds=43200";
    assert_mentions(&weir.fails(changed), &["does not fit `daily_cap`", "--rebuild"]);
    let standby = weir.start(&format!("{changed} --rebuild"));
    await_role(&standby, "standby");
    leader.stop();
    standby.await_log("the edited rules have caught up");
    weir.produce("rewards", [claim(2)]);
    weir.await_no_lag("risk_checks", "rewards");
    standby.stop();
    weir.succeeds(&format!("{changed} --until-caught-up"));
    assert!(weir.consume("risk_alerts").iter().any(|alert| alert["value"] == 1_500_000));
}
