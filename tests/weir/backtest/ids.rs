//! Ids that may be numbers or text.

use rand::prelude::*;
use serde_json::json;

use super::{T0, backtest};
use crate::support::{Project, parse_rows};

#[test]
fn numbers_sort_by_value_and_before_text() {
    let mut random = StdRng::seed_from_u64(1);
    let mut numbers =
        Vec::from_iter((0..500).map(|_| random.random::<i128>() >> random.random_range(0..128)));
    numbers.sort_unstable();
    let sorted =
        Vec::from_iter(numbers.iter().map(i128::to_string).chain(["-", "1.5", "1e3", "a"].map(String::from)));
    let mut rows = Vec::from_iter(sorted.iter().map(|id| json!({"id": format!(" {id}")}).to_string()));
    rows.shuffle(&mut random);
    let found = Project::new().write("t.jsonl", rows.join("\n")).prints(
        "query \"SELECT btrim(id) AS id, id_order(id) AS place FROM t ORDER BY place\" --input t.jsonl --format json",
    );
    assert_eq!(
        Vec::from_iter(parse_rows(&found).iter().map(|row| row["id"].as_str().unwrap().to_owned())),
        sorted
    );
}

#[test]
fn a_trade_repeats_however_its_number_is_spelled() {
    let project = Project::new();
    let ids =
        [json!(7), json!("7"), json!("007"), json!(7.0), json!(70), json!("7.000"), json!("7a"), json!("7A")];
    let trades = ids.map(|id| {
        json!({"ts": T0, "exchange": "a", "symbol": "X", "trade_id": id, "price": 1, "quantity": 1})
            .to_string()
    });
    backtest(&project, "index_prices", "trades", trades.join("\n"), "");
    assert_eq!(project.rows("out/candles.jsonl")[0]["trades"], 5);
}
