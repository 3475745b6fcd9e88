use arroyo_udf_plugin::udf;

/// One spelling for each decimal that is not negative: `7.611` for `07.6110` and for `7611e-3`.
/// It never passes through a float. Null for anything else.
#[udf]
fn plain_decimal(text: &str) -> Option<String> {
    let (digits, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (digits, point) =
        (format!("{whole}{fraction}"), whole.len() as i64 + i64::from(exponent.parse::<i8>().ok()?));
    if digits.is_empty() || !digits.bytes().all(|digit| digit.is_ascii_digit()) {
        return None;
    }
    let zeros = |count: i64| "0".repeat(count.max(0) as usize);
    let padded = format!("{}{digits}{}", zeros(-point), zeros(point - digits.len() as i64));
    let (whole, fraction) = padded.split_at(point.max(0) as usize);
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let whole = if whole.is_empty() { "0" } else { whole };
    Some(if fraction.is_empty() { whole.to_owned() } else { format!("{whole}.{fraction}") })
}
