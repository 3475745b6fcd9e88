use arroyo_udf_plugin::udf;

/// How many messages, after the first, do not name the one before them as their predecessor.
#[udf]
fn missing_links(previous: Vec<i64>, own: Vec<i64>) -> i64 {
    let mut chain: Vec<(i64, i64)> = own.into_iter().zip(previous).collect();
    chain.sort_unstable();
    chain.dedup();
    chain.windows(2).filter(|pair| pair[1].1 != pair[0].0).count() as i64
}
