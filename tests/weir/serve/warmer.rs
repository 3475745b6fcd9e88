//! The cache warmer, against an origin of the test's own.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::sync::{Arc, Mutex};

use redis::ConnectionLike;
use redis::cluster_routing::Slot;

use super::{Server, make_hot, silent_port};
use crate::support::eventually;
use crate::support::services::Installation;

/// The paths that were asked for.
type Requests = Arc<Mutex<Vec<String>>>;

fn start_origin(weir: &mut Installation) -> Requests {
    let ((listener, address), requests) = (silent_port(), Requests::default());
    weir.set("warm_origin", format!("http://{address}"));
    weir.set("warm_path_prefixes", "/item");
    let seen = Arc::clone(&requests);
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = Vec::from_iter(
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()),
            );
            let Some(path) = head.first().and_then(|line| line.split(' ').nth(1)) else { continue };
            let mut seen = seen.lock().unwrap();
            seen.push(path.to_owned());
            let times = seen.iter().filter(|other| *other == path).count();
            let (status, header) = match path {
                "/item/gone" => (404, "x: y"),
                "/item/moved" => (302, "location: /item/elsewhere"),
                "/item/private" => (200, "cache-control: max-age=60, Private"),
                "/item/cookie" => (200, "set-cookie: id=1"),
                "/item/personal" => (200, "vary: Cookie"),
                "/item/fickle" if times > 2 => (200, "cache-control: no-store"),
                _ => (200, "cache-control: public"),
            };
            let head =
                format!("HTTP/1.1 {status} -\r\n{header}\r\ncontent-type: text/plain\r\nconnection: close");
            let _ = write!(stream, "{head}\r\n\r\n{path} #{times}");
        }
    });
    requests
}

fn copy(redis: &mut dyn ConnectionLike, key: &str, replica: u64) -> Option<String> {
    redis::cmd("GET").arg(format!("cache:v1:{replica}:{key}")).query(redis).unwrap()
}

#[test]
fn two_servers_fetch_each_safe_key_once_and_share_only_public_answers() {
    let mut weir = Installation::new();
    let requests = start_origin(&mut weir);
    weir.set("warm_ttl_seconds", 3600);
    weir.set("warm_not_found_seconds", 600);
    let unshared = ["/item/moved", "/item/private", "/item/cookie", "/item/personal"];
    let unsafe_keys = [
        "/admin",
        "/items",
        "/item/../admin",
        "/item/%2e%2e/admin",
        "/item/%252e%252e/admin",
        "/item/..;/admin",
        "/item\\..\\admin",
        "/item/1\r\nx: y",
        "//127.0.0.1/item/1",
        "@127.0.0.1/item/1",
    ];
    let mut keys = vec![("/item?id=ü", 3), ("/item/gone", 1)];
    keys.extend(unshared.iter().chain(&unsafe_keys).map(|key| (*key, 8)));
    let mut redis = weir.redis();
    make_hot(&mut redis, &keys);
    let _servers = [Server::start(&weir), Server::start(&weir)];
    eventually("the copies", || copy(&mut redis, "/item/gone", 0).and(copy(&mut redis, "/item?id=ü", 2)));
    keys[0].1 = 6;
    make_hot(&mut redis, &keys);
    let added = eventually("more copies", || copy(&mut redis, "/item?id=ü", 5));
    assert_eq!(added, "200 text/plain\n/item?id=%C3%BC #1");
    assert_eq!(copy(&mut redis, "/item/gone", 0).unwrap(), "404 text/plain\n/item/gone #1");

    let mut copies: Vec<String> = redis::cmd("KEYS").arg("cache:*").query(&mut redis).unwrap();
    assert_eq!(copies.len(), 7, "{copies:?}");
    copies.retain(|key| !key.ends_with("gone"));
    assert_eq!(std::collections::HashSet::<Slot>::from_iter(copies.iter().map(Slot::for_key)).len(), 6);
    let mut left_ms = |key: &str| redis::cmd("PTTL").arg(key).query::<i64>(&mut redis).unwrap();
    assert!((1..=600_000).contains(&left_ms("cache:v1:0:/item/gone")));
    assert!(BTreeSet::from_iter(copies.iter().map(|key| left_ms(key) / 1000)).len() > 2);

    let mut asked = requests.lock().unwrap().clone();
    let mut wanted = [&unshared[..], &["/item?id=%C3%BC", "/item/gone"]].concat();
    asked.sort();
    wanted.sort();
    assert_eq!(asked, wanted);
}

#[test]
fn copies_are_refreshed_and_go_when_the_answer_turns_private() {
    let mut weir = Installation::new();
    start_origin(&mut weir);
    weir.set("warm_ttl_seconds", 3600);
    let (_server, mut redis) = (Server::start(&weir), weir.redis());
    make_hot(&mut redis, &[("/item/fickle", 2)]);
    let left_ms = |key: &str| redis::cmd("PTTL").arg(key).query::<i64>(&mut weir.redis()).unwrap();
    for version in ["#1", "#2"] {
        eventually(version, || copy(&mut redis, "/item/fickle", 1).filter(|copy| copy.ends_with(version)));
        let lease = "cache-lease:v1:/item/fickle";
        let due_in_ms =
            eventually("the next fetch to be set", || Some(left_ms(lease)).filter(|&ms| ms > 60_000));
        assert!(due_in_ms < left_ms("cache:v1:0:/item/fickle").min(left_ms("cache:v1:1:/item/fickle")));
        // Stands in for the half hour until then.
        redis::cmd("DEL").arg(lease).exec(&mut redis).unwrap();
    }
    eventually("the copies to go", || {
        (0..2).all(|replica| copy(&mut redis, "/item/fickle", replica).is_none()).then_some(())
    });
}
