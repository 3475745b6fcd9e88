use arroyo_udf_plugin::udf;

/// One spelling for each decimal that is not negative: `7.611` for `07.6110` and for `7611e-3`.
/// It never passes through a float. Null for anything else.
#[udf]
fn plain_decimal(text: &str) -> Option<String> {
    let (digits, exponent) = text.trim().split_once(['e', 'E']).unwrap_or((text.trim(), "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let exponent = exponent.parse::<i8>().ok()?;
    let count = whole.len() + fraction.len();
    if count == 0 || !whole.bytes().chain(fraction.bytes()).all(|digit| digit.is_ascii_digit()) {
        return None;
    } else if exponent == 0 {
        return Some(without_spare_zeros(whole, fraction));
    }
    let point = whole.len() as i64 + i64::from(exponent);
    let zeros = |count: i64| "0".repeat(count.max(0) as usize);
    let padded = format!("{}{whole}{fraction}{}", zeros(-point), zeros(point - count as i64));
    let (whole, fraction) = padded.split_at(point.max(0) as usize);
    Some(without_spare_zeros(whole, fraction))
}

fn without_spare_zeros(whole: &str, fraction: &str) -> String {
    let (whole, fraction) = (whole.trim_start_matches('0'), fraction.trim_end_matches('0'));
    let whole = if whole.is_empty() { "0" } else { whole };
    if fraction.is_empty() { whole.to_owned() } else { [whole, ".", fraction].concat() }
}
