/*
[dependencies]
memchr = "2"
*/
use arroyo_udf_plugin::udf;

/// The HTTP status of a line from `log_line`. Null if none was sent, which nginx logs as `000`.
#[udf]
fn log_status(line: &str) -> Option<i32> {
    let mut quotes = memchr::memchr_iter(b'"', line.as_bytes());
    quotes.find(|&quote| line[..quote].ends_with("] "))?;
    let is_escaped =
        |quote: usize| line[..quote].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
    let after = line[quotes.find(|&quote| !is_escaped(quote))? + 1..].trim_ascii_start();
    let digits = after.bytes().take_while(u8::is_ascii_digit).count();
    after[..digits].parse().ok().filter(|status| digits == 3 && *status >= 100)
}
