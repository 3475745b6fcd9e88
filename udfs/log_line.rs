/*
[dependencies]
chrono = { version = "0.4", default-features = false }
memchr = "2"
serde_json = "1"
*/
// The one parser of access logs. A UDF is a single file, so its parts are modules of this one.
//
// A client writes its user name, its URL and its headers. So each format is read by the position
// of what the server writes, and a field that could be read in two ways is left out.

use arroyo_udf_plugin::udf;

/// An access log record as a line in the common format, with `-` for each field that it lacks.
/// Null if it has no time in a known format. `format` comes from `checked_log_format`, and
/// `proxies` lists those whose forwarded-for header is believed.
#[udf]
fn log_line(record: &str, format: Option<&str>, proxies: Option<&str>) -> Option<String> {
    let parser = Parser { format: format.unwrap_or(""), proxies: proxies.unwrap_or("private"), depth: 0 };
    parser.read(record)
}

#[derive(Clone, Copy)]
struct Parser<'a> {
    format: &'a str,
    proxies: &'a str,
    depth: usize,
}

impl Parser<'_> {
    fn read(self, record: &str) -> Option<String> {
        let record = record.trim_ascii();
        if self.format.is_empty() && common::needs_no_change(record, self.proxies) {
            return Some(record.to_owned());
        }
        let layers = prefix::layers(record);
        let stated = layers.iter().rev().find_map(|layer| stated::read(layer.text, self.format));
        if let Some(entry) = stated {
            return Some(entry.line(self.proxies));
        }
        let prefix::Layer { text, time, utc_offset_seconds } = *layers.last()?;
        if text.starts_with('{') {
            let read_record = &|record: &str, depth| Self { depth, ..self }.read(record);
            let context = json::Context { proxies: self.proxies, depth: self.depth, read_record };
            return json::read(text, time, context);
        }
        if common::needs_no_change(text, self.proxies) {
            return Some(text.to_owned());
        }
        if common::is_traefiks(text) {
            return common::read(text, self.proxies);
        }
        match envoy::read(text)
            .or_else(|| haproxy::read(text, utc_offset_seconds))
            .or_else(|| aws::read(text))
        {
            Some(entry) => Some(entry.line(self.proxies)),
            None => common::read(text, self.proxies),
        }
    }
}

/// What every format is read into.
mod entry {
    use std::borrow::Cow;
    use std::fmt::Write;

    use super::client;
    use super::words::{is_status, present};

    /// One request. A field that the record lacks is empty or `-`.
    #[derive(Default)]
    pub struct Entry<'a> {
        pub time: Cow<'a, str>,
        /// Whoever opened the connection.
        pub peer: &'a str,
        /// The forwarded-for list that the peer sent.
        pub forwarded: &'a str,
        pub method: &'a str,
        pub target: Cow<'a, str>,
        /// With `query`, stands in for a missing target. A server's rewrites may have changed them.
        pub path: &'a str,
        pub query: &'a str,
        pub protocol: &'a str,
        pub status: &'a str,
    }

    impl<'a> Entry<'a> {
        /// Takes the parts of a request such as `GET /item?id=7 HTTP/1.1`, if it is one.
        pub fn with_request(self, request: &'a str) -> Self {
            let mut words = request.splitn(3, ' ');
            match (words.next(), words.next()) {
                (Some(method), Some(target)) if !method.contains('/') => {
                    Self { method, target: target.into(), protocol: words.next().unwrap_or(""), ..self }
                }
                _ => self,
            }
        }

        pub fn line(&self, proxies: &str) -> String {
            let mut line = String::with_capacity(96 + self.target.len() + self.path.len() + self.query.len());
            client::write(&mut line, self.peer, self.forwarded, proxies);
            let _ = write!(line, " - - [{}] \"", self.time);
            push_escaped(&mut line, &present(self.method).unwrap_or("-").to_ascii_uppercase());
            if let Some(target) = present(&self.target).or(present(self.path)) {
                line.push(' ');
                push_escaped(&mut line, target);
                let lacks_query = present(&self.target).is_none() && !target.contains('?');
                if let Some(query) = present(self.query.trim_start_matches('?')).filter(|_| lacks_query) {
                    line.push('?');
                    push_escaped(&mut line, query);
                }
                if let Some(protocol) = present(self.protocol) {
                    line.push(' ');
                    push_escaped(&mut line, protocol);
                }
            }
            line.push_str("\" ");
            line.push_str(if is_status(self.status) { self.status } else { "-" });
            line
        }
    }

    /// Escapes as nginx does, and keeps what nginx has escaped already.
    fn push_escaped(line: &mut String, text: &str) {
        for (at, character) in text.char_indices() {
            match character {
                '"' => line.push_str("\\x22"),
                '\\' if !text[at..].starts_with("\\x") => line.push_str("\\x5C"),
                '\0'..=' ' => {
                    let _ = write!(line, "%{:02X}", character as u8);
                }
                _ => line.push(character),
            }
        }
    }
}

/// Finds and judges the parts of a line.
mod words {
    pub fn present(text: &str) -> Option<&str> {
        Some(text).filter(|text| !text.is_empty() && *text != "-")
    }

    pub fn is_digits(text: &str) -> bool {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
    }

    pub fn is_status(text: &str) -> bool {
        text.len() == 3 && is_digits(text)
    }

    /// The text up to the first space, and the text after that space.
    pub fn first_word(text: &str) -> (&str, &str) {
        match text.bytes().position(|byte| byte == b' ') {
            Some(space) => (&text[..space], &text[space + 1..]),
            None => (text, ""),
        }
    }

    /// Where the first quote is that no backslash escapes.
    pub fn closing_quote(text: &str) -> Option<usize> {
        let backslashes_before =
            |at: usize| text[..at].bytes().rev().take_while(|&byte| byte == b'\\').count();
        memchr::memchr_iter(b'"', text.as_bytes()).find(|&quote| backslashes_before(quote) % 2 == 0)
    }

    /// For proxies that escape no quotes: a request is three words, whatever they hold. `text` starts
    /// after the opening quote. Gives the request, and what follows it.
    pub fn unescaped_request(text: &str) -> Option<(&str, &str)> {
        let end = text.match_indices(' ').nth(2).map_or(text.len(), |(space, _)| space);
        Some((text[..end].strip_suffix('"')?, text[end..].trim_ascii_start()))
    }

    /// HAProxy and AWS put a port even after an IPv6 address without brackets.
    pub fn without_port(text: &str) -> Option<&str> {
        text.rsplit_once(':').filter(|(_, port)| is_digits(port)).map(|(host, _)| host)
    }
}

mod time {
    use std::borrow::Cow;

    use chrono::{DateTime, FixedOffset, NaiveDateTime, TimeDelta};

    const WITHOUT_ZONE: [&str; 3] = ["%Y-%m-%dT%H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f", "%Y/%m/%d %H:%M:%S%.f"];

    /// The time in a spelling that `log_time` reads. One without a zone is in UTC.
    pub fn read(text: &str) -> Option<Cow<'_, str>> {
        let text = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
        if is_common(text) && !text.bytes().any(|byte| matches!(byte, b'"' | b'[')) {
            return Some(text.into());
        }
        let without_zone =
            || WITHOUT_ZONE.iter().find_map(|form| NaiveDateTime::parse_from_str(text, form).ok());
        let utc =
            with_zone(text).map(|time| time.naive_utc()).or_else(|| since_epoch(text)).or_else(without_zone);
        utc.map(spelled).or_else(|| haproxy(text, 0))
    }

    pub fn with_zone(text: &str) -> Option<DateTime<FixedOffset>> {
        text.parse().or_else(|_| DateTime::parse_from_str(text, "%d/%b/%Y:%H:%M:%S%.f %z")).ok()
    }

    /// `10/Oct/2026:13:55:36.120`, on the proxy's own clock.
    pub fn haproxy(text: &str, utc_offset_seconds: i32) -> Option<Cow<'static, str>> {
        let local = NaiveDateTime::parse_from_str(text, "%d/%b/%Y:%H:%M:%S.%3f").ok()?;
        local.checked_sub_signed(TimeDelta::seconds(utc_offset_seconds.into())).map(spelled)
    }

    /// Has the shape of `10/Oct/2026:13:55:36 -0700`. `log_time` judges the digits.
    pub fn is_common(text: &str) -> bool {
        let time = text.as_bytes();
        time.len() == 26 && [time[2], time[6], time[11], time[14], time[17], time[20]] == *b"//::: "
    }

    /// In the unit that puts it between 2001 and 2286, so that a duration is never taken for a time.
    fn since_epoch(text: &str) -> Option<NaiveDateTime> {
        let number: f64 = text.parse().ok()?;
        let mut micros = [1e6, 1e3, 1.0, 1e-3].into_iter().map(|micros_per_unit| number * micros_per_unit);
        let micros = micros.find(|micros| (1e15..1e16).contains(micros))?;
        Some(DateTime::from_timestamp_micros(micros.round() as i64)?.naive_utc())
    }

    fn spelled(utc: NaiveDateTime) -> Cow<'static, str> {
        format!("{utc:?}Z").into()
    }
}

/// Which address is the client's. `ip_network` has the same rules, since UDFs cannot share code.
mod client {
    use std::fmt::Write;
    use std::net::IpAddr;

    /// In a forwarded-for list, a hop that nobody knows.
    pub const UNKNOWN: &str = "unknown";
    /// nginx's peer on a Unix socket.
    pub const LOCAL_SOCKET: &str = "unix:";

    /// Writes the client, or `-`. A server that looks up names logs a host name, which is kept.
    pub fn write(line: &mut String, peer: &str, forwarded: &str, proxies: &str) {
        let is_name = || {
            peer.starts_with(|first: char| first.is_ascii_alphabetic())
                && peer.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-'))
        };
        let hops = peer.rsplit(',').filter(|peer| *peer != LOCAL_SOCKET).chain(forwarded.rsplit(','));
        let _ = match pick(hops, proxies) {
            Some(address) => write!(line, "{address}"),
            None => line.write_str(if is_name() { peer } else { "-" }),
        };
    }

    /// Goes back from the nearest hop to the first that is no proxy. That one can forge the rest.
    fn pick<'a>(hops: impl Iterator<Item = &'a str>, proxies: &str) -> Option<IpAddr> {
        let listed = || proxies.split(',').map(str::trim_ascii);
        let mut client = None;
        for hop in hops.map(str::trim_ascii).filter(|hop| !matches!(*hop, "" | "-")) {
            let Some(address) = address(hop) else { return client.filter(|_| hop != UNKNOWN) };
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
    pub fn address(text: &str) -> Option<IpAddr> {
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

    pub fn is_private(address: IpAddr) -> bool {
        match address {
            IpAddr::V4(v4) => {
                v4.is_private()
                    || v4.is_loopback()
                    || v4.is_link_local()
                    || matches!(v4.octets(), [100, 64..=127, ..])
            }
            IpAddr::V6(v6) => {
                v6.is_loopback() || matches!(v6.segments()[0], 0xfc00..=0xfdff | 0xfe80..=0xfebf)
            }
        }
    }

    fn is_within(address: IpAddr, range: &str) -> bool {
        let (start, length) = range.split_once('/').unwrap_or((range, "128"));
        let differing_bits = match (address, start.parse()) {
            (IpAddr::V4(address), Ok(IpAddr::V4(start))) => {
                u128::from(address.to_bits() ^ start.to_bits()) << 96
            }
            (IpAddr::V6(address), Ok(IpAddr::V6(start))) => address.to_bits() ^ start.to_bits(),
            _ => return false,
        };
        length.parse().is_ok_and(|length: u32| differing_bits.leading_zeros() >= length)
    }
}

/// What syslog, Kubernetes and others put before a line.
mod prefix {
    use super::words::{closing_quote, first_word, is_digits};
    use super::{aws, client, time};

    /// How many prefixes, and how many JSON wrappers, may lie around a line.
    pub const MAX_LAYERS: usize = 8;

    #[derive(Clone, Copy, Default)]
    pub struct Layer<'a> {
        pub text: &'a str,
        /// Of a prefix that holds the record's only time.
        pub time: &'a str,
        /// Of the machine that wrote the line, where syslog tells it.
        pub utc_offset_seconds: i32,
    }

    /// The record, and then what is left after each of its prefixes.
    pub fn layers(record: &str) -> Vec<Layer<'_>> {
        let record = Layer { text: record, ..Layer::default() };
        let inner = std::iter::successors(Some(record), |outer| {
            let inner = strip(outer.text)?;
            Some(Layer { text: inner.text.trim_start_matches([' ', '\u{feff}']), ..inner })
        });
        inner.take(MAX_LAYERS + 1).collect()
    }

    fn strip(text: &str) -> Option<Layer<'_>> {
        let bare = |text| Layer { text, ..Layer::default() };
        if text.starts_with('{') {
            return None;
        }
        if let Some((priority, rest)) = text.strip_prefix('<').and_then(|text| text.split_once('>')) {
            return is_digits(priority).then(|| rfc_5424(rest).unwrap_or(bare(rest)));
        }
        tabbed(text).or_else(|| timed(text)).or_else(|| rfc_3164(text).or_else(|| compose(text)).map(bare))
    }

    /// `1 time host program pid type [data] `
    fn rfc_5424(text: &str) -> Option<Layer<'_>> {
        let mut words = text.strip_prefix("1 ")?.splitn(6, ' ');
        let utc_offset_seconds =
            time::with_zone(words.next()?).map_or(0, |time| time.offset().local_minus_utc());
        let mut rest = words.nth(4)?;
        let text = match rest.strip_prefix("- ") {
            Some(message) => message,
            None => {
                while rest.starts_with('[') {
                    rest = after_element(rest)?;
                }
                rest
            }
        };
        Some(Layer { text, time: "", utc_offset_seconds })
    }

    /// Skips one `[id name="value"]`.
    fn after_element(mut text: &str) -> Option<&str> {
        loop {
            let (passed, rest) = text.split_at(text.find([']', '"'])? + 1);
            if passed.ends_with(']') {
                return Some(rest);
            }
            text = &rest[closing_quote(rest)? + 1..];
        }
    }

    /// `Feb  3 10:00:01 host program[7]: `, where journalctl may add a fraction.
    fn rfc_3164(text: &str) -> Option<&str> {
        let (month, rest) = first_word(text);
        let (day, rest) = first_word(rest.trim_ascii_start());
        let (clock, rest) = first_word(rest);
        let is_date =
            month.len() == 3 && is_digits(day) && matches!(clock.as_bytes(), [_, _, b':', _, _, b':', ..]);
        is_date.then(|| after_tag(rest).unwrap_or(rest))
    }

    /// Skips `program[7]: `, and the host before it if there is one.
    fn after_tag(text: &str) -> Option<&str> {
        let is_tag = |word: &str| {
            word.ends_with(':') && word != client::LOCAL_SOCKET && client::address(word).is_none()
        };
        let (first, after_first) = first_word(text);
        let (second, after_second) = first_word(after_first);
        if is_tag(first) { Some(after_first) } else { is_tag(second).then_some(after_second) }
    }

    /// A time in RFC 3339, from a container runtime, from rsyslog or from `kubectl logs --timestamps`.
    fn timed(text: &str) -> Option<Layer<'_>> {
        let (time, rest) = first_word(text);
        if !matches!(time.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _, b'T', ..]) {
            return None;
        }
        if let ("stdout" | "stderr", flagged) = first_word(rest) {
            // The time's offset is the node's, not the container's.
            return Some(Layer { text: first_word(flagged).1, ..Layer::default() });
        }
        let utc_offset_seconds = time::with_zone(time)?.offset().local_minus_utc();
        match after_tag(rest) {
            Some(text) => Some(Layer { text, time: "", utc_offset_seconds }),
            None => aws::read(text).is_none().then_some(Layer { text: rest, ..Layer::default() }),
        }
    }

    /// Fluentd's files and Caddy's console: a time, other columns, and JSON.
    fn tabbed(text: &str) -> Option<Layer<'_>> {
        let (time, _) = text.split_once('\t')?;
        time::read(time)?;
        Some(Layer { text: &text[text.find("\t{")? + 1..], time, utc_offset_seconds: 0 })
    }

    /// `web-1  | `
    fn compose(text: &str) -> Option<&str> {
        let (service, rest) = first_word(text);
        rest.trim_ascii_start().strip_prefix("| ").filter(|_| client::address(service).is_none())
    }
}

/// `[virtual-host] client ident user [time] "request" status …`: nginx, Apache and Traefik.
mod common {
    use std::borrow::Cow;
    use std::net::IpAddr;

    use super::words::{closing_quote, first_word, present};
    use super::{client, time};

    /// A line, cut at its time.
    struct Parts<'a> {
        head: &'a str,
        time: Cow<'a, str>,
        /// From the request's opening quote.
        tail: &'a str,
    }

    /// Spares the commonest line the search: `client - - [time] "`, from a peer that is the client.
    pub fn needs_no_change(line: &str, proxies: &str) -> bool {
        let (peer, rest) = line.split_at(memchr::memchr(b' ', line.as_bytes()).unwrap_or(0));
        let Some((time, tail)) = rest.strip_prefix(" - - [").and_then(|rest| rest.split_at_checked(26))
        else {
            return false;
        };
        let has_prefix = !peer.as_bytes().first().is_some_and(u8::is_ascii_hexdigit);
        if has_prefix || !time::is_common(time) || !tail.starts_with("] \"") || is_traefiks(tail) {
            return false;
        }
        let is_no_proxy =
            |peer| !client::is_private(IpAddr::V4(peer)) || forwarded(&tail[2..]).and_then(present).is_none();
        proxies.is_empty() || proxies == "private" && peer.parse().is_ok_and(is_no_proxy)
    }

    pub fn read(line: &str, proxies: &str) -> Option<String> {
        let Parts { head, time, tail } = cut(line)?;
        let (peer, names) = peer_and_names(head);
        let has_quotes = head.bytes().any(|byte| byte == b'"');
        // Other text, such as an error log's, may quote a client who imitates an access log.
        if has_quotes && client::address(peer.rsplit([',', ' ']).next()?).is_none() {
            return None;
        }
        if is_traefiks(tail) && holds_second_line(tail) {
            return None;
        }
        // Either a forged list ends at the first dash, or a user name holds the second.
        let peer = if is_traefiks(tail) && names.contains(" - ") { "" } else { peer };
        let mut plain = String::with_capacity(line.len() + 16);
        client::write(&mut plain, peer, forwarded(tail).unwrap_or(""), proxies);
        let names = if has_quotes || names.is_empty() { "- -" } else { names };
        plain.extend([" ", names, " [", &time, "] ", tail]);
        Some(plain)
    }

    /// The time is the first that a quote follows, since servers escape those of a user name.
    fn cut(line: &str) -> Option<Parts<'_>> {
        const LONGEST_TIME: usize = 40;
        memchr::memchr_iter(b'"', line.as_bytes()).find_map(|quote| {
            let before = line[..quote].strip_suffix("] ")?;
            let length = before.bytes().rev().take(LONGEST_TIME).position(|byte| byte == b'[')?;
            let (head, time) = before.split_at(before.len() - length);
            Some(Parts {
                head: head[..head.len() - 1].trim_ascii_end(),
                time: time::read(time)?,
                tail: &line[quote..],
            })
        })
    }

    /// The peer, and the ident and user after it. Both are empty if the layout is unknown.
    fn peer_and_names(head: &str) -> (&str, &str) {
        let (first, after_first) = first_list(head);
        let (second, after_second) = first_list(after_first);
        let (third, after_third) = first_word(after_second);
        // A virtual host before a missing client, unless it is a client whose user name has a dash.
        let lacks_client = third == "-" && !after_third.is_empty() && is_host(first);
        if second == "-" && !lacks_client || after_third.is_empty() && !third.is_empty() {
            (first, after_first)
        } else if !after_third.is_empty() && (third == "-" || client::address(second).is_some()) {
            (second, after_second)
        } else if second.is_empty() {
            (first, "")
        } else {
            ("", "")
        }
    }

    /// Has a port or is a name, as a client in the default formats is not.
    fn is_host(text: &str) -> bool {
        text.parse::<IpAddr>().is_err() && text != client::LOCAL_SOCKET && !text.contains(',')
    }

    /// The first word, or all the words of a list such as `a, b`, and the text after them.
    fn first_list(text: &str) -> (&str, &str) {
        let bytes = text.as_bytes();
        match (1..bytes.len()).find(|&at| bytes[at] == b' ' && bytes[at - 1] != b',') {
            Some(space) => (&text[..space], &text[space + 1..]),
            None => (text, ""),
        }
    }

    /// The field that nginx's packages log right after the referrer and the user agent.
    fn forwarded(tail: &str) -> Option<&str> {
        // Most lines end before it, and counting is quicker than reading.
        if count_quotes(tail) < 8 {
            return None;
        }
        let (_request, rest) = quoted(tail)?;
        let (_status, rest) = first_word(rest);
        let (_size, rest) = first_word(rest);
        let (_referrer, rest) = quoted(rest)?;
        let (_user_agent, rest) = quoted(rest)?;
        Some(quoted(rest)?.0)
    }

    /// Sums of single bytes are the quickest way for text as short as a line.
    fn count_quotes(text: &str) -> usize {
        let count = |part: &[u8]| part.iter().map(|&byte| u8::from(byte == b'"')).sum::<u8>();
        text.as_bytes().chunks(u8::MAX.into()).map(count).map(usize::from).sum()
    }

    fn quoted(text: &str) -> Option<(&str, &str)> {
        let text = text.strip_prefix('"')?;
        let end = closing_quote(text)?;
        Some((&text[..end], text[end + 1..].trim_ascii_start()))
    }

    /// Traefik ends a line with its duration. It escapes nothing, and starts the line with the
    /// forwarded-for list if it trusts the peer.
    pub fn is_traefiks(line: &str) -> bool {
        let Some(line) = line.strip_suffix("ms") else { return false };
        line.trim_end_matches(|digit: char| digit.is_ascii_digit()).ends_with("\" ")
    }

    /// If so, either a user name holds the first time or a user agent holds the second.
    fn holds_second_line(tail: &str) -> bool {
        const QUOTES_OF_A_LINE: usize = 10;
        cut(tail).is_some_and(|second| count_quotes(second.tail) >= QUOTES_OF_A_LINE)
    }
}

/// `[time] "request" status … "forwarded-for" "user agent" "id" "host" "upstream"`, and Istio's
/// longer form, which goes on with the peer.
mod envoy {
    use super::entry::Entry;
    use super::words::{first_word, is_digits, present, unescaped_request};
    use super::{client, time};

    /// The user agent, the request id, the host and the upstream.
    const FIELDS_AFTER_FORWARDED: usize = 4;

    pub fn read(line: &str) -> Option<Entry<'_>> {
        let (time, rest) = line.strip_prefix('[')?.split_once("] \"")?;
        let time = time::read(time)?;
        let (request, rest) = unescaped_request(rest)?;
        let mut entry = Entry { time, status: first_word(rest).0, ..Entry::default() }.with_request(request);
        if let Some(headers) = after_counts(rest) {
            let fields: Vec<&str> = headers.split("\" \"").collect();
            entry.forwarded = forwarded(&fields).unwrap_or(client::UNKNOWN);
            entry.peer = istio_peer(&fields).unwrap_or("");
        }
        Some(entry)
    }

    /// The quoted fields start after the bytes received and sent, and two durations.
    fn after_counts(text: &str) -> Option<&str> {
        let (quote, _) = text.match_indices(" \"").take(2).find(|&(quote, _)| {
            let mut words = text[..quote].rsplit(' ');
            let are_durations = words.by_ref().take(2).all(|word| word == "-" || is_digits(word));
            are_durations && words.take(2).filter(|word| is_digits(word)).count() == 2
        })?;
        Some(&text[quote + 2..])
    }

    /// A header that holds `" "` makes more fields than there are. The list's true end is then in
    /// any of the first few, and is known only if just one of them could end a list.
    fn forwarded<'a>(fields: &[&'a str]) -> Option<&'a str> {
        let candidates = &fields[..fields.len().checked_sub(FIELDS_AFTER_FORWARDED)?];
        if let [only] = candidates {
            return Some(only);
        }
        let could_end_list = |field: &&&str| {
            present(field).is_none() || field.rsplit([',', ' ']).next().and_then(client::address).is_some()
        };
        let mut ends = candidates.iter().filter(could_end_list);
        ends.next().filter(|_| ends.next().is_none()).copied()
    }

    /// `upstream" cluster upstream-local downstream-local downstream-remote …`
    fn istio_peer<'a>(fields: &[&'a str]) -> Option<&'a str> {
        let (_, after_upstream) = fields.get(FIELDS_AFTER_FORWARDED..)?.last()?.split_once("\" ")?;
        after_upstream.split(' ').nth(3).filter(|peer| client::address(peer).is_some())
    }
}

/// `peer:port [time] frontend backend/server timers status … {headers} "request"`
mod haproxy {
    use super::entry::Entry;
    use super::time;
    use super::words::without_port;

    pub fn read(line: &str, utc_offset_seconds: i32) -> Option<Entry<'_>> {
        let mut words = line.splitn(7, ' ');
        let peer = without_port(words.next()?)?;
        let time = time::haproxy(words.next()?.strip_prefix('[')?.strip_suffix(']')?, utc_offset_seconds)?;
        // A TCP log has three timers, and bytes where the status would be.
        words.nth(2).filter(|timers| timers.split('/').count() == 5)?;
        let entry = Entry { time, peer, status: words.next()?, ..Entry::default() };
        // HAProxy cuts long lines short. Half a target would be another key.
        let request = words.next().and_then(|rest| rest.split_once(" \"")?.1.split_once('"'));
        let mut entry = entry.with_request(request.map_or("", |(request, _)| request));
        if entry.target.contains('#') {
            // It writes a quote, a `#` and each byte past ASCII as in `#22`.
            entry.target = entry.target.replace('#', "\\x").replace("\\x23", "#").into();
        }
        Some(entry)
    }
}

/// `[type] time balancer peer:port target:port three timers status status bytes bytes "request"`:
/// an application load balancer, or without the type a classic one.
mod aws {
    use super::entry::Entry;
    use super::time;
    use super::words::{first_word, unescaped_request, without_port};

    pub fn read(line: &str) -> Option<Entry<'_>> {
        let line = match first_word(line) {
            ("http" | "https" | "h2" | "grpcs" | "ws" | "wss", rest) => rest,
            _ => line,
        };
        let mut words = line.splitn(12, ' ');
        let time = words.next().filter(|time| time.ends_with('Z'))?;
        let peer = without_port(words.nth(1)?)?;
        words.nth(1)?.parse::<f64>().ok()?;
        let status = words.nth(2)?;
        let request = unescaped_request(words.nth(3)?.strip_prefix('"')?).map_or("", |(request, _)| request);
        Some(Entry { time: time::read(time)?, peer, status, ..Entry::default() }.with_request(request))
    }
}

/// A record in JSON: fields by their usual names, or a wrapper around another record.
mod json {
    use std::borrow::Cow;
    use std::collections::HashMap;
    use std::sync::LazyLock;

    use serde_json::{Map, Value};

    use super::entry::Entry;
    use super::prefix::MAX_LAYERS;
    use super::time;
    use super::words::{is_status, present};

    #[derive(Clone, Copy)]
    pub struct Context<'a> {
        pub proxies: &'a str,
        /// How many wrappers lie around the object.
        pub depth: usize,
        /// Reads a wrapped record of any format, at a depth.
        pub read_record: &'a dyn Fn(&str, usize) -> Option<String>,
    }

    impl Context<'_> {
        fn deeper(self) -> Option<Self> {
            (self.depth < MAX_LAYERS).then_some(Self { depth: self.depth + 1, ..self })
        }
    }

    #[derive(Clone, Copy, PartialEq)]
    enum Field {
        Time,
        Peer,
        /// The client to some shippers, and the server or the Host header to everyone else.
        Host,
        Forwarded,
        Request,
        Method,
        Target,
        /// A target whose query may be a field of its own.
        Path,
        Query,
        Status,
        Wrapped,
    }

    /// The best name comes first. A dot also steps into an object. Case, `_` and `-` do not matter.
    const NAMES: [(Field, &str); 11] = [
        (
            Field::Time,
            "time_local time_iso8601 msec StartUTC StartLocal start_time accept_date time timestamp ts datetime \
             date @timestamp timeUnixNano observedTimeUnixNano",
        ),
        (
            Field::Peer,
            "remote_addr request.client_ip request.remote_ip request.remote_addr ClientHost ClientAddr \
             downstream_remote_address nginx.access.remote_ip_list nginx.access.remote_ip client.ip client.address \
             source.ip source.address client_ip client_address remote_ip remote_address remote_host remote client \
             httpRequest.remoteIp http.client_ip network.client.ip network.peer.address net.peer.ip \
             proxy_protocol_addr ip",
        ),
        (Field::Host, "host"),
        (
            Field::Forwarded,
            "http_x_forwarded_for x_forwarded_for proxy_add_x_forwarded_for x_forward_for forwarded_for xff \
             request.headers.X-Forwarded-For request_X-Forwarded-For http.request.header.x-forwarded-for \
             http_x_real_ip x_real_ip",
        ),
        (Field::Request, "request request_line http_request"),
        (
            Field::Method,
            "request_method method verb request.method http.request.method http.method http_method http_verb \
             httpRequest.requestMethod nginx.access.method",
        ),
        (
            Field::Target,
            "request_uri request.uri url.original http.target request_url httpRequest.requestUrl url.full \
             http.url nginx.access.url x-envoy-origin-path",
        ),
        (Field::Path, "RequestPath http_request request url uri url.path document_uri path"),
        (Field::Query, "query_string args url.query request_query query"),
        (
            Field::Status,
            "status DownstreamStatus response_code http.response.status_code http.status_code elb_status_code \
             status_code http_status http_status_code response_status response.status httpRequest.status \
             nginx.access.response_code code response",
        ),
        (
            Field::Wrapped,
            "message log event.original log_processed json jsonPayload textPayload attributes body line event",
        ),
    ];

    #[derive(Clone, Copy)]
    struct Meaning {
        field: Field,
        rank: usize,
    }

    static MEANINGS: LazyLock<HashMap<String, Vec<Meaning>>> = LazyLock::new(|| {
        let mut meanings: HashMap<String, Vec<Meaning>> = HashMap::new();
        for (field, names) in NAMES {
            for (rank, name) in names.split(' ').enumerate() {
                meanings.entry(folded(name).collect()).or_default().push(Meaning { field, rank });
            }
        }
        meanings
    });

    fn folded(name: &str) -> impl Iterator<Item = char> + '_ {
        name.chars().filter(|letter| !matches!(letter, '_' | '-')).map(|letter| letter.to_ascii_lowercase())
    }

    /// `outer_time` counts if the record has none of its own.
    pub fn read(text: &str, outer_time: &str, context: Context) -> Option<String> {
        // Without `escape=json`, nginx writes a quote as `\x22`, which JSON does not allow.
        let record: Map<String, Value> = serde_json::from_str(text)
            .or_else(|_| serde_json::from_str(&text.replace("\\x", "\\\\x")))
            .ok()?;
        match record.get("resourceLogs") {
            Some(resources) => read_object(&open_telemetry_record(resources)?, outer_time, context),
            None => read_object(&record, outer_time, context),
        }
    }

    fn read_object(object: &Map<String, Value>, outer_time: &str, context: Context) -> Option<String> {
        let fields = Fields::of(object);
        let time = fields.texts(Field::Time).chain([outer_time]).find_map(time::read);
        let first = |field| fields.texts(field).find_map(present).unwrap_or("");
        let is_host_the_peer = fields.texts(Field::Peer).next().is_none() && is_parsed_apache_line(object);
        let entry = Entry {
            peer: first(if is_host_the_peer { Field::Host } else { Field::Peer }),
            forwarded: first(Field::Forwarded),
            method: first(Field::Method),
            target: first(Field::Target).into(),
            path: first(Field::Path),
            query: first(Field::Query),
            status: fields.texts(Field::Status).find(|status| is_status(status)).unwrap_or(""),
            ..Entry::default()
        };
        let entry = entry.with_request(first(Field::Request));
        // Beside a request's own fields, `message` or `body` may be text that the client sent.
        let facts = [entry.peer, entry.method, entry.status].iter().filter(|fact| !fact.is_empty()).count();
        if facts < 2 {
            let wrapped = fields.values(Field::Wrapped).find_map(|wrapped| match wrapped {
                Value::String(record) => (context.read_record)(record, context.deeper()?.depth),
                Value::Object(inner) => read_object(inner, time.as_deref().unwrap_or(""), context.deeper()?),
                _ => None,
            });
            let is_request =
                facts == 1 && (entry.peer.is_empty() || !entry.target.is_empty() || !entry.path.is_empty());
            if wrapped.is_some() || !is_request {
                return wrapped;
            }
        }
        Some(Entry { time: time?, ..entry }.line(context.proxies))
    }

    /// Fluentd, Fluent Bit and Vector call the client of an Apache line `host`.
    fn is_parsed_apache_line(object: &Map<String, Value>) -> bool {
        let has = |names: &[&str]| names.iter().all(|name| object.contains_key(*name));
        has(&["method", "path"])
            && (has(&["code"]) || has(&["protocol", "message"]) || has(&["protocol", "size"]))
    }

    /// The values of an object whose names mean something, best first.
    struct Fields<'a>(Vec<Found<'a>>);

    struct Found<'a> {
        meaning: Meaning,
        value: &'a Value,
        text: Option<Cow<'a, str>>,
    }

    impl<'a> Fields<'a> {
        /// No known name is longer, which also bounds the depth of the search.
        const LONGEST_NAME: usize = 48;

        fn of(object: &'a Map<String, Value>) -> Self {
            let mut fields = Self(Vec::new());
            fields.search(object, &mut String::with_capacity(2 * Self::LONGEST_NAME));
            fields.0.sort_by_key(|found| found.meaning.rank);
            fields
        }

        fn search(&mut self, object: &'a Map<String, Value>, path: &mut String) {
            let parent_length = path.len();
            for (name, value) in object {
                path.extend(folded(name));
                for &meaning in MEANINGS.get(path).into_iter().flatten() {
                    self.0.push(Found { meaning, value, text: text_of(value) });
                }
                if let Some(inner) = value.as_object().filter(|_| path.len() < Self::LONGEST_NAME) {
                    path.push('.');
                    self.search(inner, path);
                }
                path.truncate(parent_length);
            }
        }

        fn values(&self, field: Field) -> impl Iterator<Item = &'a Value> + '_ {
            self.0.iter().filter(move |found| found.meaning.field == field).map(|found| found.value)
        }

        fn texts(&self, field: Field) -> impl Iterator<Item = &str> {
            self.0
                .iter()
                .filter(move |found| found.meaning.field == field)
                .filter_map(|found| found.text.as_deref())
        }
    }

    /// An array is a header that was sent several times, or a list of addresses.
    fn text_of(value: &Value) -> Option<Cow<'_, str>> {
        match value {
            Value::String(text) => Some(text.into()),
            Value::Number(number) => Some(number.to_string().into()),
            Value::Array(items) => {
                Some(Vec::from_iter(items.iter().filter_map(Value::as_str)).join(",").into())
            }
            _ => None,
        }
    }

    /// The log record of an OTLP request, as plain JSON. None for a batch, which is not one row.
    fn open_telemetry_record(resources: &Value) -> Option<Map<String, Value>> {
        let scopes = items(resources).flat_map(|resource| items(&resource["scopeLogs"]));
        let mut records = scopes.flat_map(|scope| items(&scope["logRecords"]));
        let record = records.next().filter(|_| records.next().is_none())?.as_object()?;
        Some(record.iter().map(|(name, value)| (name.clone(), untyped(value))).collect())
    }

    /// OTLP writes a value as `{"stringValue": …}`, and an object as a list of keys and values.
    fn untyped(value: &Value) -> Value {
        match value {
            Value::Object(typed) => typed.values().next().map_or(Value::Null, untyped),
            Value::Array(list) if list.iter().all(|item| item["key"].is_string()) => list
                .iter()
                .map(|pair| (pair["key"].as_str().unwrap_or(""), untyped(&pair["value"])))
                .collect(),
            Value::Array(list) => list.iter().map(untyped).collect(),
            plain => plain.clone(),
        }
    }

    fn items(array: &Value) -> impl Iterator<Item = &Value> {
        array.as_array().into_iter().flatten()
    }
}

/// A line in the user's own format, which `checked_log_format` spells as text and `${field}`s.
mod stated {
    use super::entry::Entry;
    use super::words::{closing_quote, present};
    use super::{client, time};

    /// The bytes that one search may look at. A line whose fields are quoted needs its own length.
    const MAX_STEPS: usize = 1 << 18;

    struct Slot<'a> {
        field: &'a str,
        /// The format's own text after the field.
        then: &'a str,
        /// The fewest bytes of the line that the format's later text needs, this `then` included.
        reserved: usize,
    }

    pub fn read<'a>(line: &'a str, format: &str) -> Option<Entry<'a>> {
        let (start, fields) = format.split_once("${")?;
        let line = line.strip_prefix(start)?;
        let slots = slots(fields, line)?;
        // A client may put the format's separators in a header. A field is sure if it is the same
        // whether the fields before it are as short or as long as can be.
        let (shortest, longest) = (Search::run(&slots, line, false)?, Search::run(&slots, line, true)?);
        let value = |field: &str| match slots.iter().position(|slot| slot.field == field) {
            Some(at) => (shortest[at] == longest[at]).then_some(shortest[at]),
            None => Some(""),
        };
        let text = |field: &str| value(field).unwrap_or("");
        let path = match present(text("path_and_query")) {
            // nginx writes a missing query as `-`, except in JSON.
            Some(joined) if !joined.contains('?') && !start.starts_with('{') => {
                joined.strip_suffix('-').unwrap_or(joined)
            }
            Some(joined) => joined,
            None => text("path"),
        };
        let entry = Entry {
            time: time::read(text("time"))?,
            peer: value("peer").unwrap_or(client::UNKNOWN),
            forwarded: value("forwarded").unwrap_or(client::UNKNOWN),
            method: text("method"),
            target: text("target").into(),
            path,
            query: text("query"),
            protocol: "",
            status: text("status"),
        };
        let mut entry = entry.with_request(text("request"));
        // Apache and JSON escape with a backslash alone.
        if entry.target.contains('\\') {
            entry.target = entry.target.replace("\\\\", "\\x5C").replace("\\\"", "\\x22").into();
        }
        Some(entry)
    }

    /// None if the line does not even have the format's own text, in its order.
    fn slots<'f>(fields: &'f str, line: &str) -> Option<Vec<Slot<'f>>> {
        let (mut slots, mut unclaimed) = (Vec::new(), line);
        for piece in fields.rsplit("${") {
            let (field, then) = piece.split_once('}')?;
            unclaimed = &unclaimed[..unclaimed.rfind(then)?];
            slots.push(Slot { field, then, reserved: line.len() - unclaimed.len() });
        }
        slots.reverse();
        Some(slots)
    }

    struct Search<'a> {
        prefers_long: bool,
        steps: usize,
        values: Vec<&'a str>,
    }

    impl<'a> Search<'a> {
        /// A value for each slot.
        fn run(slots: &[Slot], line: &'a str, prefers_long: bool) -> Option<Vec<&'a str>> {
            let mut search = Self { prefers_long, steps: 0, values: Vec::with_capacity(slots.len()) };
            search.fill(slots, line).then_some(search.values)
        }

        fn fill(&mut self, slots: &[Slot], text: &'a str) -> bool {
            let Some((slot, later)) = slots.split_first() else { return text.is_empty() };
            let Some(room) = text.len().checked_sub(slot.reserved) else { return false };
            let longest = reach(slot.field, &text[..room]);
            let shortest = if slot.then.is_empty() { longest } else { 0 };
            self.steps += longest + 1;
            for step in 0..=longest - shortest {
                let end = if self.prefers_long { longest - step } else { shortest + step };
                if self.steps > MAX_STEPS {
                    return false;
                }
                let Some(rest) = text.get(end..).and_then(|rest| rest.strip_prefix(slot.then)) else {
                    continue;
                };
                if fits(slot.field, &text[..end]) {
                    self.values.push(&text[..end]);
                    if self.fill(later, rest) {
                        return true;
                    }
                    self.values.pop();
                }
            }
            false
        }
    }

    /// How much of `text` the field could hold. None holds a quote that is not escaped.
    fn reach(field: &str, text: &str) -> usize {
        const LONGEST_TIME_OR_ADDRESS: usize = 80;
        let end = match field {
            "number" | "status" => text.find(|letter| !matches!(letter, '0'..='9' | '.' | '-')),
            "method" => {
                text.find(|letter: char| !letter.is_ascii_alphabetic() && !matches!(letter, '-' | '_'))
            }
            "host" => text.find(['/', ' ', '\t']),
            "word" | "target" | "query" => text.find([' ', '\t']),
            "time" | "peer" => text.char_indices().nth(LONGEST_TIME_OR_ADDRESS).map(|(at, _)| at),
            _ => None,
        };
        let text = &text[..end.unwrap_or(text.len())];
        closing_quote(text).unwrap_or(text.len())
    }

    fn fits(field: &str, value: &str) -> bool {
        match field {
            "time" => time::read(value).is_some(),
            "status" => value.len() <= 3,
            "peer" => matches!(value, "" | "-" | client::LOCAL_SOCKET) || client::address(value).is_some(),
            _ => true,
        }
    }
}
