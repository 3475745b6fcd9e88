use arroyo_udf_plugin::udf;

/// The client of an access log line. Of a forwarded-for list it is the last address, since the
/// client itself can write the ones before it.
#[udf]
fn log_client(line: &str) -> Option<String> {
    let mut words = line.split_ascii_whitespace();
    let last = words.find(|word| !word.ends_with(','))?;
    Some(last.rsplit(',').next()?.trim_matches('"').to_owned())
}
