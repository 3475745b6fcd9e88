use arroyo_udf_plugin::udf;

/// How many of `prices` lie further than `band` (0.03 for 3%) from their median.
#[udf]
fn clamped_count(prices: Vec<f64>, band: Vec<f64>) -> Option<i64> {
    let mut prices = prices;
    prices.sort_by(f64::total_cmp);
    let median = prices.get(prices.len() / 2)? / 2.0 + prices[(prices.len() - 1) / 2] / 2.0;
    let allowed = median * (1.0 - band[0])..=median * (1.0 + band[0]);
    Some(prices.iter().filter(|price| !allowed.contains(price)).count() as i64)
}
