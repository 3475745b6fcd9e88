use arroyo_udf_plugin::udf;

/// An exchange's weight in a list like `alpha=2,beta=0`, in any letter case, or 1 if it is not listed.
#[udf]
fn exchange_weight(exchange: &str, weights: &str) -> f64 {
    if weights.is_empty() {
        return 1.0;
    }
    let exchange = exchange.trim().to_lowercase();
    let mut entries = weights.split(',').filter_map(|entry| entry.split_once('='));
    entries
        .find(|(name, _)| name.trim().to_lowercase() == exchange)
        .and_then(|(_, weight)| weight.trim().parse().ok())
        .unwrap_or(1.0)
}
