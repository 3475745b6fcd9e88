use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use arroyo_udf_plugin::udf;

/// An IPv4 address, or the /64 of an IPv6 address, since devices rotate its low half. Of a
/// forwarded-for list it takes the client. Null for what is no address, or is one of `proxies`.
#[udf]
fn ip_network(ip: &str, proxies: Option<&str>) -> Option<String> {
    let proxies = proxies.unwrap_or("private");
    // Rust reads only the one way to write an IPv4 address.
    if proxies == "private" && ip.parse::<Ipv4Addr>().is_ok() {
        return Some(ip.to_owned());
    }
    Some(match pick(ip.rsplit(','), proxies)? {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("{}/64", Ipv6Addr::from_bits(address.to_bits() >> 64 << 64)),
    })
}

// `log_line` has the same rules, since UDFs cannot share code.

/// Goes back from the nearest hop to the first that is no proxy. That one can forge the rest.
fn pick<'a>(hops: impl Iterator<Item = &'a str>, proxies: &str) -> Option<IpAddr> {
    let listed = || proxies.split(',').map(str::trim_ascii);
    let mut client = None;
    for hop in hops.map(str::trim_ascii).filter(|hop| !matches!(*hop, "" | "-")) {
        let Some(address) = address(hop) else { return client.filter(|_| hop != "unknown") };
        if listed().any(|range| is_within(address, range)) {
            client = None;
        } else if is_private(address) && listed().any(|range| range.eq_ignore_ascii_case("private")) {
            client = Some(address);
        } else {
            return Some(address);
        }
    }
    client
}

/// Quotes, brackets, a port and a zone are ignored.
fn address(text: &str) -> Option<IpAddr> {
    let text = text.trim_matches('"');
    let bare = |host: &str| {
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let (address, zone) = host.split_once('%').unwrap_or((host, ""));
        let is_zone = zone.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        address.parse::<IpAddr>().ok().filter(|_| is_zone)
    };
    let without_port = || bare(text.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok())?.0);
    Some(text.parse().ok().or_else(|| bare(text)).or_else(without_port)?.to_canonical())
}

fn is_private(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => {
            v4.is_private()
                || v4.is_loopback()
                || v4.is_link_local()
                || matches!(v4.octets(), [100, 64..=127, ..])
        }
        IpAddr::V6(v6) => v6.is_loopback() || matches!(v6.segments()[0], 0xfc00..=0xfdff | 0xfe80..=0xfebf),
    }
}

fn is_within(address: IpAddr, range: &str) -> bool {
    let (start, length) = range.split_once('/').unwrap_or((range, "128"));
    let differing_bits = match (address, start.parse()) {
        (IpAddr::V4(address), Ok(IpAddr::V4(start))) => u128::from(address.to_bits() ^ start.to_bits()) << 96,
        (IpAddr::V6(address), Ok(IpAddr::V6(start))) => address.to_bits() ^ start.to_bits(),
        _ => return false,
    };
    length.parse().is_ok_and(|length: u32| differing_bits.leading_zeros() >= length)
}
