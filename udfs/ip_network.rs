use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use arroyo_udf_plugin::udf;

/// An IPv4 address, or the /64 of an IPv6 address, since devices rotate its low half.
/// A port or zone is ignored. Null for what is no address.
#[udf]
fn ip_network(ip: &str) -> Option<String> {
    let ip = ip.trim_ascii();
    let bare = || ip.trim_matches(['[', ']']).split('%').next()?.parse().ok();
    let address = match ip.parse() {
        // Rust reads only the one way to write an IPv4 address.
        Ok(IpAddr::V4(_)) => return Some(ip.to_owned()),
        Ok(address) => address,
        Err(_) => ip.parse::<SocketAddr>().ok().map(|socket| socket.ip()).or_else(bare)?,
    };
    Some(match address.to_canonical() {
        IpAddr::V4(address) => address.to_string(),
        IpAddr::V6(address) => format!("{}/64", Ipv6Addr::from_bits(address.to_bits() >> 64 << 64)),
    })
}
