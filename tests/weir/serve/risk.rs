//! The risk check.

use std::sync::Barrier;

use serde_json::{Value, json};

use super::{AWKWARD, Server, claim, escaped, on_each_redis, silent_port};
use crate::live::proxy::Proxy;
use crate::support::services::Installation;
use crate::support::{assert_mentions, eventually, now_ms, time_ms, time_text};

#[test]
fn of_200_simultaneous_claims_through_two_servers_one_is_allowed() {
    for (weir, _) in on_each_redis() {
        let (servers, start) = ([Server::ready(&weir), Server::ready(&weir)], Barrier::new(200));
        let answers: Vec<Value> = std::thread::scope(|scope| {
            let claims = Vec::from_iter((0..200).map(|op| {
                let (server, claim, start) = (&servers[op % 2], claim(&weir.prefix, "spin", op, 10), &start);
                scope.spawn(move || {
                    start.wait();
                    server.check(&claim)
                })
            }));
            claims.into_iter().map(|claim| claim.join().unwrap()).collect()
        });
        let count = |reason: &str| answers.iter().filter(|answer| answer["reason"] == reason).count();
        assert_eq!((count("ok"), count("too_frequent")), (1, 199));
    }
}

#[test]
fn a_claim_keeps_its_answer_and_its_amount() {
    for (mut weir, _) in on_each_redis() {
        weir.set("max_claims_per_tag", 2);
        let (server, user) = (Server::ready(&weir), format!("{AWKWARD}{}", weir.prefix));
        let before_ms = now_ms();
        let answers = || [1, 2, 3].map(|op| server.check(&claim(&user, "spin", op, 10)));
        let first = answers();
        assert_eq!(first.each_ref().map(|answer| &answer["reason"]), ["ok", "ok", "too_frequent"]);
        assert!((before_ms..=now_ms()).contains(&(time_ms(&first[2]["retry_at"]) - 60_000)));
        assert_eq!(answers(), first);
        let as_events_may_be = json!({"user_id": user, "tag": "spin", "op_id": 3, "amount": "10", "ts": [1]});
        assert_eq!(server.check(&as_events_may_be), first[2]);
        let (status, conflict) = server.post("/v1/risk/check", &claim(&user, "spin", 1, 11));
        assert_eq!((status, &conflict["allow"]), (409, &json!(false)));
        assert_eq!(server.check(&claim(&user, "a:b", "c", 1))["reason"], "ok");
        assert_eq!(server.check(&claim(&user, "a", "b:c", 2))["reason"], "ok");
    }
}

#[test]
fn the_cap_counts_allowed_claims_of_every_tag_once() {
    for (weir, _) in on_each_redis() {
        let server = Server::ready(&weir);
        let check = |tag: &str, amount| server.check(&claim(&weir.prefix, tag, 1, amount));
        (0..20).for_each(|tag| assert_eq!(check(&tag.to_string(), 1)["reason"], "ok"));
        let before_ms = now_ms();
        (0..2).for_each(|_| assert_eq!(check("big", 1_439_970)["reason"], "ok"));
        // One claim's lapsing is enough for the first; the second must wait for the big one.
        let [soon_ms, late_ms] = [check("a", 11), check("b", 31)].map(|answer| {
            assert_eq!(answer["reason"], "daily_cap");
            time_ms(&answer["retry_at"]) - 86_400_000
        });
        assert!(soon_ms <= before_ms && before_ms <= late_ms && late_ms <= now_ms());
        assert_eq!(check("c", 10)["reason"], "ok");
        assert_eq!(check("d", 1)["reason"], "daily_cap");
        assert_eq!(check("e", 1_440_001), json!({"allow": false, "reason": "daily_cap", "retry_at": null}));
    }
}

#[test]
fn both_windows_roll() {
    let mut weir = Installation::new();
    for (setting, value) in [("frequency_window_seconds", 1), ("daily_window_seconds", 4), ("daily_cap", 100)]
    {
        weir.set(setting, value);
    }
    let (server, mut op) = (Server::ready(&weir), 0);
    let mut allowed_ms = |amount| {
        eventually("an allowed claim", || {
            op += 1;
            (server.check(&claim("u", "spin", op, amount))["allow"] == true).then(now_ms)
        })
    };
    let start_ms = now_ms();
    allowed_ms(60);
    assert!(allowed_ms(40) >= start_ms + 1000);
    assert!(allowed_ms(60) >= start_ms + 4000);
    assert!(allowed_ms(100) >= start_ms + 8000);
}

#[test]
fn restrictions_of_users_networks_and_devices_deny() {
    for (weir, mut redis) in on_each_redis() {
        let (server, name) = (Server::ready(&weir), format!("{}{AWKWARD}", weir.prefix));
        let (half, until_ms) = (rand::random::<u16>() | 1, now_ms() + 600_000);
        let network = format!("2001:db8:1:{half:x}::/64");
        for key in [format!("user:{name}"), format!("ip:{network}"), format!("device:{name}")] {
            let mut set = redis::cmd("SET");
            set.arg(format!("restrict:{key}")).arg(r#"{"rule":"some"}"#).arg("PXAT").arg(until_ms);
            set.exec(&mut *redis).unwrap();
        }
        for (field, value, reason) in [
            ("user_id", name.clone(), "user_restricted"),
            ("ip", format!("192.0.2.1, [2001:DB8:1:{half:X}:aa::1]:443, 10.0.0.5"), "ip_restricted"),
            ("device_id", name.clone(), "device_restricted"),
        ] {
            let mut claim = claim(&weir.prefix, "spin", field, 1);
            (claim["ip"], claim["device_id"]) = ("192.0.2.200".into(), "clean".into());
            claim[field] = value.clone().into();
            let denial = json!({"allow": false, "reason": reason, "retry_at": time_text(until_ms)});
            assert_eq!(server.check(&claim), denial);
            let found = server.json(&format!("/v1/restrictions?{field}={}", escaped(&value)));
            assert_eq!(found["restrictions"][0]["restrict_until"], time_text(until_ms));
        }
        assert_eq!(server.check(&claim(&weir.prefix, "spin", "denials cost nothing", 1))["reason"], "ok");
        assert_eq!(server.json("/v1/restrictions?user_id=nobody&ip=192.0.2.200")["restricted"], false);
    }
}

#[test]
fn a_bad_claim_is_refused_by_name() {
    let weir = Installation::new();
    let server = Server::ready(&weir);
    for (field, value) in [
        ("amount", json!(-1)),
        ("amount", json!(1.5)),
        ("amount", json!(u64::MAX)),
        ("amount", Value::Null),
        ("user_id", json!("")),
        ("tag", json!(["spin"])),
        ("op_id", json!("x".repeat(2000))),
        ("ip", json!("somewhere")),
    ] {
        let mut claim = claim("u", "spin", 1, 1);
        claim[field] = value;
        let (status, answer) = server.post("/v1/risk/check", &claim);
        assert_eq!((status, &answer["allow"]), (400, &json!(false)), "{claim}");
        assert_mentions(answer["error"].as_str().unwrap(), &[field]);
    }
    assert_eq!(redis::cmd("KEYS").arg("claims:*").query(&mut weir.redis()), Ok(Vec::<String>::new()));
}

#[test]
fn without_redis_nothing_is_allowed_until_it_is_back() {
    let mut weir = Installation::new();
    let (proxy, url) = Proxy::before(&weir.redis_url);
    weir.set("redis_url", url);
    let server = Server::ready(&weir);
    let outcome = |server: &Server, user: &str| {
        let (status, answer) = server.post("/v1/risk/check", &claim(user, "spin", 1, 1));
        (status, answer["allow"].as_bool().unwrap())
    };
    assert_eq!(outcome(&server, "before"), (200, true));
    proxy.is_down.store(true, std::sync::atomic::Ordering::SeqCst);
    assert_eq!([outcome(&server, "before"), outcome(&server, "during")], [(503, false); 2]);
    assert_eq!([server.get("/v1/restrictions?user_id=u").0, server.get("/ready").0], [503, 503]);
    proxy.is_down.store(false, std::sync::atomic::Ordering::SeqCst);
    eventually("checks to work again", || (outcome(&server, "during") == (200, true)).then_some(()));

    let (_listener, silent) = silent_port();
    weir.set("redis_url", format!("redis://weir:hunter2@{silent}"));
    let server = Server::start(&weir);
    assert_eq!(outcome(&server, "u"), (503, false));
    assert!(!server.process.stop().contains("hunter2"));
}
