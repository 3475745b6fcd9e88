use arroyo_udf_plugin::udf;

const MAX_VARIABLES: usize = 200;

/// The fields that `log_line` reads, each with its variables in nginx's and Apache's spelling.
/// Of several variables for one field, the first here counts.
const FIELDS: [(&str, &str); 10] = [
    ("time", "$msec $time_iso8601 $time_local %t"),
    ("peer", "$remote_addr %a %h $realip_remote_addr %{c}a"),
    (
        "forwarded",
        "$proxy_add_x_forwarded_for $http_x_forwarded_for %{x-forwarded-for}i $http_x_real_ip %{x-real-ip}i \
         $http_cf_connecting_ip %{cf-connecting-ip}i $http_true_client_ip %{true-client-ip}i $proxy_protocol_addr",
    ),
    ("request", "$request %r"),
    ("method", "$request_method %m"),
    ("target", "$request_uri %U%q"),
    ("path_and_query", "$uri$is_args$args $uri$is_args$query_string"),
    ("path", "$uri $document_uri %U"),
    ("query", "$args $query_string %q"),
    ("status", "$status %>s %s"),
];

/// Knowing what other variables cannot hold leaves fewer ways to read a line.
const SHAPES: [(&str, &str); 3] = [
    (
        "number",
        "$body_bytes_sent $bytes_sent $request_length $request_time $remote_port $server_port $connection \
         $connection_requests $pid %b %B %O %I %D %T %p %P %k",
    ),
    ("host", "$host $server_name $server_addr %v %V %A"),
    ("word", "$scheme $server_protocol $request_id $ssl_protocol $ssl_cipher $hostname %H %l"),
];

struct Need {
    name: &'static str,
    /// Any of these fields meets it.
    fields: &'static [&'static str],
    advice: &'static str,
}

const NEEDS: [Need; 5] = [
    Need { name: "time", fields: &["time"], advice: "$time_local, $time_iso8601 or $msec (Apache: %t)" },
    Need { name: "client", fields: &["peer", "forwarded"], advice: "$remote_addr (Apache: %h)" },
    Need {
        name: "method",
        fields: &["request", "method"],
        advice: "$request or $request_method (Apache: %r or %m)",
    },
    Need {
        name: "target",
        fields: &["request", "target", "path_and_query", "path"],
        advice: "$request, $request_uri or $uri (Apache: %r or %U)",
    },
    Need { name: "status", fields: &["status"], advice: "$status (Apache: %>s)" },
];

/// A variable, and the format's own text before it.
struct Piece {
    before: String,
    variable: String,
}

/// An nginx `log_format` or an Apache `LogFormat`, in the one spelling that `log_line` reads.
/// `needs` lists what it must have besides a time, of `client, method, target, status`.
/// On constants it runs while the pipeline is planned, so a mistake stops the start.
#[udf]
fn checked_log_format(format: &str, needs: &str) -> String {
    let format = unquoted(format.trim());
    if format.is_empty() {
        return format;
    }
    let (pieces, end) = pieces(&format);
    assert!(
        !pieces.is_empty(),
        "log_format has no variable; write the format itself, as in $remote_addr [$time_local] …"
    );
    assert!(pieces.len() <= MAX_VARIABLES, "log_format has more than {MAX_VARIABLES} variables");
    let fields: Vec<&str> = (0..pieces.len()).map(|at| field_of(&pieces, at)).collect();
    for name in needs.split(',').map(str::trim).filter(|name| !name.is_empty()).chain(["time"]) {
        let Some(need) = NEEDS.iter().find(|need| need.name == name) else {
            panic!("`{name}` is no field of a log")
        };
        assert!(
            fields.iter().any(|field| need.fields.contains(field)),
            "log_format has no {name}, which this pipeline needs; add {}",
            need.advice
        );
    }
    let mut spelled = String::new();
    for (at, piece) in pieces.iter().enumerate() {
        let mut field = fields[at];
        if at > 0 && piece.before.is_empty() {
            let (earlier, is_read) =
                (&pieces[at - 1].variable, |field| FIELDS.iter().any(|(read, _)| *read == field));
            let starts_with_slash = matches!(field, "target" | "path" | "path_and_query");
            assert!(
                !is_read(fields[at - 1]) && (starts_with_slash || !is_read(field)),
                "log_format has nothing between {earlier} and {}, so they cannot be told apart",
                piece.variable
            );
            spelled.truncate(spelled.rfind("${").unwrap_or(0));
            if starts_with_slash {
                spelled.push_str("${host}");
            } else {
                field = "text";
            }
        }
        spelled.extend([&piece.before, "${", field, "}"]);
    }
    spelled + &end
}

/// Takes a whole directive as it stands in the server's configuration, or only its format.
fn unquoted(format: &str) -> String {
    let is_directive = ["log_format ", "LogFormat ", "'"].iter().any(|start| format.starts_with(start));
    let (mut text, mut open_quote, mut letters) = (String::new(), None, format.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '"' | '\'' if is_directive && open_quote.is_none() => open_quote = Some(letter),
            _ if is_directive && open_quote.is_none() => {}
            _ if open_quote == Some(letter) => open_quote = None,
            '\\' => text.extend(letters.next().map(|escaped| if escaped == 't' { '\t' } else { escaped })),
            _ => text.push(letter),
        }
    }
    assert!(open_quote.is_none(), "log_format has a quote that is never closed");
    assert!(!is_directive || !text.is_empty(), "log_format names a directive, but has no format in quotes");
    text.trim().to_owned()
}

/// The variables, and the text after the last.
fn pieces(format: &str) -> (Vec<Piece>, String) {
    let sign = if format.contains('$') { '$' } else { '%' };
    let (mut pieces, mut before, mut rest) = (Vec::new(), String::new(), format);
    while let Some(at) = rest.find(sign) {
        before.push_str(&rest[..at]);
        rest = &rest[at..];
        let mut known = FIELDS.iter().flat_map(|(_, variables)| variables.split(' '));
        let run = known.find(|known| known.matches(sign).count() > 1 && rest.starts_with(known));
        let (variable, length) = match run {
            Some(run) => (run.to_owned(), run.len()),
            None if sign == '$' => nginx_variable(rest),
            None => apache_variable(rest),
        };
        let is_bracketed = rest.starts_with("%t");
        rest = &rest[length..];
        if variable == "%%" {
            before.push('%');
            continue;
        }
        before.push_str(if is_bracketed { "[" } else { "" });
        pieces.push(Piece { before, variable });
        before = String::from(if is_bracketed { "]" } else { "" });
    }
    (pieces, before + rest)
}

/// `$name` or `${name}`, and its length.
fn nginx_variable(text: &str) -> (String, usize) {
    let is_braced = text.starts_with("${");
    let after_sign = &text[1 + usize::from(is_braced)..];
    let length = after_sign.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count();
    let (name, after) = after_sign.split_at(length);
    assert!(!name.is_empty(), "log_format has a `$` without a name");
    assert!(!is_braced || after.starts_with('}'), "log_format has `${{{name}` without its `}}`");
    (format!("${}", name.to_ascii_lowercase()), 1 + length + 2 * usize::from(is_braced))
}

/// `%h`, `%>s` or `%{Referer}i`, and its length.
fn apache_variable(text: &str) -> (String, usize) {
    let after_flags = text[1..].trim_start_matches(|flag| matches!(flag, '<' | '>' | '!' | ',' | '0'..='9'));
    let (argument, after) = match after_flags.strip_prefix('{') {
        Some(braced) => braced.split_once('}').expect("log_format has a `%{` without its `}`"),
        None => ("", after_flags),
    };
    let letter = after.chars().next().filter(|letter| letter.is_ascii_alphabetic() || *letter == '%');
    let letter = letter.expect("log_format has a `%` without a letter; write it as nginx or Apache does");
    let length = text.len() - after.len() + 1;
    let clock = argument.trim_start_matches("begin:").trim_start_matches("end:");
    let is_dated = ["%Y-%m-%d", "%F", "%d/%b/%Y"].iter().any(|date| clock.starts_with(date));
    let is_whole_time = matches!(clock, "sec" | "msec" | "usec") || is_dated && clock.ends_with("%z");
    let variable = match letter {
        't' if is_whole_time => "%t".to_owned(),
        _ if argument.is_empty() => text[..length].to_owned(),
        _ => format!("%{{{}}}{letter}", argument.to_ascii_lowercase()),
    };
    (variable, length)
}

/// The field that the variable at `at` gives, or else the shape of its values.
fn field_of(pieces: &[Piece], at: usize) -> &'static str {
    let position = |variable: &str| pieces.iter().position(|piece| piece.variable == variable);
    let read = FIELDS.iter().find(|(_, variables)| variables.split(' ').find_map(position) == Some(at));
    let shaped = || {
        SHAPES.iter().find(|(_, variables)| variables.split(' ').any(|known| known == pieces[at].variable))
    };
    read.or_else(shaped).map_or("text", |(field, _)| field)
}
