use arroyo_udf_plugin::udf;

/// The client of a line from `log_line`, or null if it has none. In any other line that starts with
/// a forwarded-for list it is the last address, since the client can write the ones before it.
#[udf]
fn log_client(line: &str) -> Option<String> {
    let mut words = line.split_ascii_whitespace();
    let last = words.find(|word| !word.ends_with(','))?;
    Some(last.rsplit(',').next()?.trim_matches('"')).filter(|client| *client != "-").map(str::to_owned)
}
