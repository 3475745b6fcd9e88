use arroyo_udf_plugin::udf;

/// Passes a list like `alpha=2,beta=0` through. On a constant it runs while the pipeline is
/// planned, so a typo stops the start instead of skewing prices.
#[udf]
fn checked_weights(weights: &str) -> String {
    let mut seen = Vec::new();
    for entry in weights.split(',').filter(|entry| !entry.trim().is_empty()) {
        let (exchange, weight) = entry.split_once('=').unwrap_or((entry, ""));
        let is_weight = weight.trim().parse().is_ok_and(|weight: f64| weight.is_finite() && weight >= 0.0);
        assert!(is_weight, "`{entry}` is no weight; write exchange=number, with a number of 0 or more");
        let exchange = exchange.trim().to_lowercase();
        assert!(!seen.contains(&exchange), "`{exchange}` has two weights");
        seen.push(exchange);
    }
    weights.to_owned()
}
