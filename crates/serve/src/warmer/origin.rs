//! Which keys may be fetched, and which answers may be shared. Keys come from strangers' requests.

use std::time::Duration;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, utf8_percent_encode};
use ureq::Agent;
use ureq::http::HeaderMap;

use crate::config::Warming;

const MAX_KEY_BYTES: usize = 2048;
const MAX_BODY_BYTES: u64 = 1 << 20;
const UNSAFE_IN_URL: &AsciiSet = &CONTROLS.add(b'"').add(b'<').add(b'>').add(b'`').add(b'^').add(b'|');

pub enum Fetched {
    /// The value is the status, a space, the content type, a newline and the body.
    Shared {
        value: Vec<u8>,
        ttl: Duration,
    },
    NotToBeShared,
    Failed(String),
}

/// None for a key that is not plainly a path under one of the prefixes.
pub fn url_of(warming: &Warming, key: &str) -> Option<String> {
    // Braces would also put every copy in one cluster slot.
    let is_odd = |letter: char| letter.is_control() || matches!(letter, ' ' | '\\' | '#' | '{' | '}');
    if key.len() > MAX_KEY_BYTES || key.contains(is_odd) {
        return None;
    }
    let path = key.split('?').next()?;
    let is_under = |prefix: &String| {
        let rest = path.strip_prefix(prefix.as_str());
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || prefix.ends_with('/'))
    };
    // Prefixes start with a slash, so the key cannot add to the origin's host or port.
    (warming.prefixes.iter().any(is_under) && !may_climb(path))
        .then(|| format!("{}{}", warming.origin, utf8_percent_encode(key, UNSAFE_IN_URL)))
}

/// Servers differ in how they tidy a path, so this refuses what any might read as another one.
fn may_climb(path: &str) -> bool {
    let decoded: Vec<u8> = percent_decode(path.as_bytes()).collect();
    let Ok(decoded) = String::from_utf8(decoded) else { return true };
    decoded.contains(|letter: char| letter.is_control() || matches!(letter, '%' | '\\'))
        || decoded.contains("//")
        || decoded
            .split('/')
            .any(|segment| segment.starts_with("..") || segment.split(';').next() == Some("."))
}

pub fn fetch(agent: &Agent, warming: &Warming, url: &str) -> Fetched {
    let response = match agent.get(url).header("accept-encoding", "identity").call() {
        Ok(response) => response,
        Err(error) => return Fetched::Failed(error.to_string()),
    };
    let (head, body) = response.into_parts();
    let ttl = match head.status.as_u16() {
        200 => warming.ttl,
        404 => warming.not_found_ttl,
        408 | 429 | 500.. => return Fetched::Failed(format!("it answered {}", head.status)),
        _ => return Fetched::NotToBeShared,
    };
    let Some(ttl) = shared_lifetime(&head.headers, ttl) else { return Fetched::NotToBeShared };
    let content_type = head.headers.get("content-type").map_or(&b""[..], |value| value.as_bytes());
    match body.into_with_config().limit(MAX_BODY_BYTES).read_to_vec() {
        Ok(body) => {
            let value = [head.status.as_str().as_bytes(), b" ", content_type, b"\n", &body].concat();
            Fetched::Shared { value, ttl }
        }
        Err(ureq::Error::BodyExceedsLimit(_)) => Fetched::NotToBeShared,
        Err(error) => Fetched::Failed(error.to_string()),
    }
}

/// How long a cache that everyone shares may keep the response, up to `longest`.
fn shared_lifetime(headers: &HeaderMap, longest: Duration) -> Option<Duration> {
    let items = |name: &str| -> Vec<String> {
        let values = headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        let joined = Vec::from_iter(values).join(",").to_lowercase();
        joined.split(',').map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect()
    };
    let directives = items("cache-control");
    let forbids =
        |item: &String| ["private", "no-store", "no-cache"].iter().any(|word| item.starts_with(word));
    if headers.contains_key("set-cookie")
        || directives.iter().chain(&items("pragma")).any(forbids)
        || items("vary").iter().any(|name| name != "accept-encoding")
        || items("content-encoding").iter().any(|encoding| encoding != "identity")
    {
        return None;
    }
    let seconds = |text: &str| Duration::from_secs(text.trim_matches('"').parse().unwrap_or(0));
    let directive = |name| directives.iter().find_map(|item| item.strip_prefix(name)).map(seconds);
    let age = items("age").first().map_or(Duration::ZERO, |age| seconds(age));
    let allowed = directive("s-maxage=").or(directive("max-age=")).map(|allowed| allowed.saturating_sub(age));
    Some(allowed.map_or(longest, |allowed| allowed.min(longest))).filter(|ttl| !ttl.is_zero())
}
