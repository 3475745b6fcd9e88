//! The shipped jobs in real time, on topics that are quiet or have a slow feed.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::services::Installation;
use crate::support::{assert_mentions, eventually, now_ms, parse_rows, time_ms};

#[test]
fn four_claims_seven_seconds_apart_on_a_quiet_topic_raise_four_alerts() {
    let weir = Installation::new();
    weir.succeeds("migrate pipelines/risk_checks.sql");
    let process = weir.start("run pipelines/risk_checks.sql --set daily_slide_seconds=30");
    process.await_ready();
    // They are dated within one slide, wherever in its own the wall clock is.
    let slide_ms = now_ms() / 30_000 * 30_000 - 30_000;
    let users = ["a", "b", "c", "d"];
    for (index, user) in (0..).zip(users) {
        if index > 0 {
            // Longer than the idle time.
            std::thread::sleep(Duration::from_secs(7));
        }
        let ts = slide_ms + 8_000 + index * 7_000;
        let claim = json!({"ts": ts, "tag": "read", "op_id": user, "user_id": user, "amount": 2_000_000});
        weir.produce("rewards", [(0, claim.to_string())]);
    }
    weir.await_rows("risk_alerts", 4);
    assert_mentions(&process.stop(), &["4 read = 4 accepted + 0 late"]);
    let mut alerts = weir.consume("risk_alerts");
    alerts.sort_by_key(|alert| alert["subject"].to_string());
    let summary = |alert: &Value| json!([alert["subject"], alert["rule"], time_ms(&alert["window_end"])]);
    assert_eq!(
        Vec::from_iter(alerts.iter().map(summary)),
        users.map(|user| json!([user, "daily_cap", slide_ms + 30_000]))
    );
}

#[test]
fn a_feed_that_is_ten_minutes_slow_is_named_and_holds_back_no_other_price() {
    let weir = Installation::new();
    weir.succeeds("migrate pipelines/index_prices.sql");
    let process = weir.start("run pipelines/index_prices.sql");
    process.await_ready();
    let age_ms = |symbol: i32| {
        let held: Option<String> =
            redis::cmd("GET").arg(format!("index:S{symbol}")).query(&mut weir.redis()).unwrap();
        held.map(|price| now_ms() - time_ms(&parse_rows(&price)[0]["window_end"]))
    };
    let mut fresh_seconds = BTreeSet::new();
    // The slow feed never stops, or it would be passed as idle. A busy machine only takes longer.
    eventually("fresh prices in five different seconds", || {
        let now = now_ms();
        let trade = |partition: i32| {
            let (ts, symbol) = (if partition == 3 { now - 600_000 } else { now }, format!("S{partition}"));
            json!({"ts": ts, "exchange": "alpha", "symbol": symbol, "trade_id": now, "price": 5, "quantity": 1})
        };
        weir.produce("trades", (0..4).map(|partition| (partition, trade(partition).to_string())));
        if (0..3).all(|symbol| age_ms(symbol).is_some_and(|age_ms| age_ms <= 5_000)) {
            fresh_seconds.insert(now / 1000);
        }
        let is_named = process.total("weir_partition_lagging") == 1;
        (is_named && fresh_seconds.len() >= 5).then_some(())
    });
    assert_mentions(
        &process.page("/metrics").1,
        &[r#"weir_partition_lagging{pipeline="index_prices",table="trades",partition="3"} 1"#],
    );
    let log = process.stop();
    assert_mentions(
        log.lines().find(|line| line.contains("no longer holds the clock")).unwrap(),
        &["partition=3"],
    );
    assert_mentions(&log, &["+ 0 late"]);
    assert!(weir.consume("index_prices").iter().any(|price| price["symbol"] == "S3"));
}
