use std::net::IpAddr;

use arroyo_udf_plugin::udf;

/// Passes a list like `private, 198.51.100.0/24, 2001:db8::1` through. On a constant it runs while
/// the pipeline is planned, so a typo stops the start instead of getting a proxy throttled.
#[udf]
fn checked_proxies(proxies: &str) -> String {
    for range in proxies.split(',').map(str::trim_ascii).filter(|range| !range.is_empty()) {
        assert!(
            range.eq_ignore_ascii_case("private") || is_range(range),
            "trusted_proxies has `{range}`; write `private`, an address, or a range such as 198.51.100.0/24"
        );
    }
    proxies.to_owned()
}

fn is_range(range: &str) -> bool {
    let (start, length) = range.split_once('/').unwrap_or((range, "0"));
    match (start.parse(), length.parse::<u32>()) {
        (Ok(IpAddr::V4(_)), Ok(length)) => length <= 32,
        (Ok(IpAddr::V6(start)), Ok(length)) => length <= 128 && start.to_ipv4_mapped().is_none(),
        _ => false,
    }
}
