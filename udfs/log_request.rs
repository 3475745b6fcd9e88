/*
[dependencies]
memchr = "2"
*/
use arroyo_udf_plugin::udf;

/// The request of an access log line, such as `GET /item?id=7 HTTP/1.1`.
#[udf]
fn log_request(line: &str) -> Option<String> {
    let mut quotes = memchr::memchr_iter(b'"', line.as_bytes());
    let start = quotes.find(|&quote| line[..quote].ends_with("] "))? + 1;
    let is_escaped =
        |quote: usize| line[..quote].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
    Some(line[start..quotes.find(|&quote| !is_escaped(quote))?].to_owned())
}
