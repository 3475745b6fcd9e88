use std::borrow::Cow;

use arroyo_udf_plugin::udf;

/// The path of a request, with those of its query parameters that `kept` lists, sorted.
/// Everything else is dropped, so that tokens and tracking ids never reach a sink.
#[udf]
fn cache_key(request: &str, kept: &str) -> Option<String> {
    let target = request.split_ascii_whitespace().nth(1)?;
    let target = &target[..target.bytes().position(|byte| byte == b'#').unwrap_or(target.len())];
    let (path, query) = target.split_at(target.bytes().position(|byte| byte == b'?').unwrap_or(target.len()));
    let mut key = String::with_capacity(target.len());
    key.push_str(&unescaped(without_host(path)));
    if query.len() > 1 {
        let is_kept = |parameter: &&str| {
            let name = parameter.split('=').next().unwrap_or_default();
            !name.is_empty() && kept.split(',').any(|kept| kept.trim_ascii() == name)
        };
        let mut parameters: Vec<Cow<str>> = query[1..].split('&').filter(is_kept).map(unescaped).collect();
        parameters.sort_unstable();
        for (position, parameter) in parameters.iter().enumerate() {
            key.push(if position == 0 { '?' } else { '&' });
            key.push_str(parameter);
        }
    }
    Some(key)
}

/// Proxies are sent whole URLs, which may even hold a password.
fn without_host(path: &str) -> &str {
    if path.starts_with('/') {
        return path;
    }
    path.split_once("://").map_or(path, |(_, rest)| rest.find('/').map_or("/", |slash| &rest[slash..]))
}

/// Undoes the log's `\xE4`, `\"` and `\\`, unless that would not give UTF-8.
fn unescaped(text: &str) -> Cow<'_, str> {
    if !text.bytes().any(|byte| byte == b'\\') {
        return Cow::Borrowed(text);
    }
    let (mut bytes, mut rest) = (Vec::new(), text.as_bytes());
    let digit = |hex: &u8| char::from(*hex).to_digit(16).map(|digit| digit as u8);
    while !rest.is_empty() {
        let (byte, length) = match rest {
            [b'\\', b'x', high, low, ..] => {
                digit(high).zip(digit(low)).map_or((b'\\', 1), |(high, low)| (high * 16 + low, 4))
            }
            [b'\\', escaped @ (b'"' | b'\\'), ..] => (*escaped, 2),
            _ => (rest[0], 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    String::from_utf8(bytes).map_or(Cow::Borrowed(text), Cow::Owned)
}
