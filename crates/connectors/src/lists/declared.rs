//! The lists that the settings declare, and how their values are spelled.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::Serialize;

const MAX_VALUE_BYTES: usize = 1024;
/// Devices rotate the low half of an IPv6 address, so rules and checks go by the high half.
const IPV6_NETWORK_BITS: u8 = 64;

#[derive(Clone, Debug, Serialize)]
pub struct List {
    pub name: String,
    pub subject_type: String,
    /// Whether no alert restricts those on it.
    pub allows: bool,
}

impl List {
    /// Reads a setting such as `blocked_users: user, blocked_networks: ip`.
    pub fn parse_all(setting: &str, allows: bool) -> Result<Vec<Self>, String> {
        let is_word = |text: &str| {
            !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
        };
        let parse = |item: &str| match item.split_once(':').map(|(name, of)| (name.trim(), of.trim())) {
            Some((name, subject_type)) if is_word(name) && is_word(subject_type) => {
                Ok(Self { name: name.to_owned(), subject_type: subject_type.to_owned(), allows })
            }
            _ => {
                Err(format!("has `{item}`; write each list as name: subject type, as in blocked_users: user"))
            }
        };
        setting.split(',').map(str::trim).filter(|item| !item.is_empty()).map(parse).collect()
    }

    pub fn holds_networks(&self) -> bool {
        self.subject_type == "ip"
    }

    /// The one spelling under which the list keeps `value`.
    pub fn canonical(&self, value: &str) -> Result<String, String> {
        let value = value.trim();
        if value.is_empty() || value.len() > MAX_VALUE_BYTES {
            return Err(format!("a value has 1 to {MAX_VALUE_BYTES} bytes"));
        } else if !self.holds_networks() {
            return Ok(value.to_owned());
        }
        match network(value) {
            Some(IpNet::V4(network)) if network.prefix_len() == 32 => Ok(network.addr().to_string()),
            Some(network) => Ok(network.to_string()),
            None => Err(format!("`{value}` is no IP address, and no range such as 198.51.100.0/24")),
        }
    }
}

/// An address or a range, no narrower than what Weir calls a network.
pub(super) fn network(text: &str) -> Option<IpNet> {
    let address = text.parse().map(|address: IpAddr| IpNet::from(address.to_canonical()));
    match address.or_else(|_| text.parse()).ok()? {
        IpNet::V6(range) if range.prefix_len() > IPV6_NETWORK_BITS => {
            Some(IpNet::new(range.addr().into(), IPV6_NETWORK_BITS).ok()?.trunc())
        }
        range => Some(range.trunc()),
    }
}
