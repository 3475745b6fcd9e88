use arroyo_udf_plugin::udf;

/// The weighted mean of `prices`, each first pulled to within `band` (0.03 for 3%) of their median.
#[udf]
fn clamped_mean(prices: Vec<f64>, weights: Vec<f64>, band: Vec<f64>) -> Option<f64> {
    // Sorting also fixes the order of the sum, and with it the last digits.
    let mut sources: Vec<(f64, f64)> = prices.into_iter().zip(weights).collect();
    sources.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let median = sources.get(sources.len() / 2)?.0 / 2.0 + sources[(sources.len() - 1) / 2].0 / 2.0;
    let (low, high) = (median * (1.0 - band[0]), median * (1.0 + band[0]));
    let total: f64 = sources.iter().map(|(price, weight)| price.max(low).min(high) * weight).sum();
    Some(total / sources.iter().map(|(_, weight)| weight).sum::<f64>()).filter(|mean| mean.is_finite())
}
