use arroyo_udf_plugin::udf;

/// The smallest of `values` that `percent` of them do not exceed. Exact, unlike a sketch.
#[udf]
fn percentile(values: Vec<f64>, percent: Vec<i64>) -> Option<f64> {
    let mut values = values;
    let rank = (values.len() * usize::try_from(*percent.first()?).ok()?.min(100)).div_ceil(100).max(1);
    Some(*values.select_nth_unstable_by(rank - 1, f64::total_cmp).1)
}
