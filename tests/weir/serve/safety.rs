//! Tokens, Host and Origin, limits and settings.

use std::io::Read;
use std::net::TcpStream;

use serde_json::json;

use super::push::Client;
use super::{Server, claim};
use crate::support::services::Installation;
use crate::support::{Project, assert_mentions, eventually};

const TOKENS: [(&str, &str); 3] =
    [("read", "reading-reading-1"), ("check", "checking-checking"), ("review", "reviewing-reviewing")];

#[test]
fn each_token_opens_its_own_paths_even_if_weir_toml_does_not_name_it() {
    let mut weir = Installation::new();
    weir.write("weir.toml", weir.read("weir.toml").split("# Read by `weir serve`").next().unwrap());
    TOKENS.iter().for_each(|(role, token)| weir.set(&format!("serve_{role}_token"), token));
    let mut server = Server::start(&weir);
    for (token, expected) in [
        (None, [401, 401, 401, 401]),
        (Some("reading-reading-2"), [401, 401, 401, 401]),
        (Some(TOKENS[0].1), [200, 200, 403, 403]),
        (Some(TOKENS[1].1), [403, 200, 200, 403]),
        // The empty review gets past the token.
        (Some(TOKENS[2].1), [200, 200, 403, 400]),
    ] {
        server.token = token;
        let statuses = [
            server.get("/v1/hot-keys/now").0,
            server.get("/v1/restrictions?user_id=u").0,
            server.post("/v1/risk/check", &claim("u", "spin", 1, 1)).0,
            server.post("/v1/reviews", &json!({})).0,
        ];
        assert_eq!(statuses, expected, "{token:?}");
        let limit =
            json!({"algorithm": "token_bucket", "key": "k", "capacity": 1, "rate": 1, "per_seconds": 1});
        let statuses = [
            server.get("/v1/breakers?service=s").0,
            server.post("/v1/limits/check", &limit).0,
            server.post("/v1/breakers", &json!({})).0,
        ];
        assert_eq!(statuses, expected[1..], "{token:?}");
    }
    server.token = None;
    for (path, methods) in server.json("/openapi.json")["paths"].as_object().unwrap() {
        for method in methods.as_object().unwrap().keys().filter(|_| path.starts_with("/v1/")) {
            assert_eq!(server.send(&method.to_uppercase(), path, &[], String::new()).0, 401, "{path}");
        }
    }
    assert!(Client::connect(&server).is_none());
    let log = server.process.stop();
    assert!(TOKENS.iter().all(|(_, token)| !log.contains(token)));
}

#[test]
fn other_sites_are_refused() {
    let mut weir = Installation::new();
    weir.set("serve_hosts", "weir.example");
    let server = Server::start(&weir);
    for (headers, status) in [
        (&[("host", "localhost:1")][..], 200),
        (&[("host", "[::1]:1")], 200),
        (&[("host", "weir.example"), ("origin", "https://weir.example")], 200),
        (&[("origin", &server.url)], 200),
        (&[("host", "other.example")], 403),
        (&[("host", "127.0.0.1.other.example")], 403),
        (&[("origin", "http://other.example")], 403),
        (&[("origin", "http://127.0.0.1:1")], 403),
        (&[("origin", "null")], 403),
    ] {
        assert_eq!(server.send("GET", "/v1/hot-keys/now", headers, String::new()).0, status, "{headers:?}");
    }
}

#[test]
fn bodies_and_connections_are_limited() {
    let mut weir = Installation::new();
    let server = Server::start(&weir);
    assert_eq!(server.send("POST", "/v1/risk/check", &[], " ".repeat(17_000)).0, 413);
    assert_eq!(server.send("POST", "/v1/risk/check", &[], "[".repeat(5000)).0, 400);

    weir.set("serve_max_connections", 2);
    let server = Server::start(&weir);
    let [first, second, mut third] =
        [(); 3].map(|()| TcpStream::connect(&server.url["http://".len()..]).unwrap());
    let mut answer = String::new();
    third.read_to_string(&mut answer).unwrap();
    assert_mentions(&answer, &["503", "content-length: 32", r#"{"error":"too many connections"}"#]);
    drop((first, second));
    let health = format!("{}/health", server.url);
    eventually("a free place", || {
        crate::support::services::http().get(&health).call().ok().filter(|answer| answer.status() == 200)
    });
}

#[test]
fn unsafe_or_wrong_settings_stop_the_start() {
    let project = Project::new();
    assert_mentions(&project.fails("serve --listen 0.0.0.0:0"), &["needs tokens"]);
    for (settings, mention) in [
        ("serve_read_token=hunter2", "at least 16"),
        (
            "serve_read_token=hunter2hunter2hunter2 --set serve_review_token=hunter2hunter2hunter2",
            "must differ",
        ),
        ("serve_max_connection=1", "serve_max_connections"),
        ("daily_cap=-1", "`daily_cap`"),
        ("warm_origin=http://127.0.0.1:1", "warm_path_prefixes"),
        ("warm_origin=http://u:hunter2@127.0.0.1:1 --set warm_path_prefixes=/", "no path or password"),
    ] {
        let error = project.fails(&format!("serve --listen 127.0.0.1:0 --set {settings}"));
        assert_mentions(&error, &[mention]);
        assert!(!error.contains("hunter2"), "{error}");
    }
}
