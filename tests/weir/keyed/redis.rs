//! Revisions, deletions and rows of old windows in Redis.

mod losses;

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::{Value, json};
use weir_connectors::Tables;
use weir_connectors::redis::Address;

use super::{Driver, installation, job, plan};
use crate::support::services::{GuardedRedis, Installation, tell_redis, variable};
use crate::support::{Project, assert_mentions, now_ms, time_text};

const COLUMNS: &str = "window_end TIMESTAMP, name TEXT, n BIGINT, until TIMESTAMP";
const BY_WINDOW: &str = ", PRIMARY KEY (window_end, name)";
const STRING: &str = "format = 'json', target = 'string', 'target.key' = '$out:{name}'";
const HASH: &str = "format = 'json', target = 'hash', 'target.key' = '$out', 'target.field_column' = 'name'";
const SORTED_SET: &str = "target = 'sorted_set', 'target.key' = '$out', 'target.member_column' = 'name', 'target.score_column' = 'n'";
const EXPIRING: &str = ", 'target.expiry_column' = 'until'";

/// A sink under a key of its own.
struct Stored {
    driver: Driver,
    url: String,
    key: String,
    start_ms: i64,
}

impl Stored {
    fn new(weir: &Installation, primary_key: &str, target: &str) -> Self {
        Self::at(weir, &weir.redis_url, primary_key, target)
    }

    fn at(weir: &Installation, url: &str, primary_key: &str, target: &str) -> Self {
        let key = format!("keyed:{:08x}", rand::random::<u32>());
        let options = format!("connector = 'redis', address = '{url}', {}", target.replace("$out", &key));
        let driver = Driver::connect(weir, &format!("{COLUMNS}{primary_key}"), &options);
        Self { driver, url: url.to_owned(), key, start_ms: now_ms() }
    }

    /// Changes are apart by commas. Each is `[-]name window n hours`, and expires in that many hours.
    fn lines(&self, changes: &str) -> String {
        let line = |change: &str| {
            let words = Vec::from_iter(change.split_whitespace());
            let number = |word: usize| words[word].parse::<i64>().unwrap();
            let name = words[0].trim_start_matches('-');
            let window_end = time_text(number(1) * 1000);
            let until = time_text(self.start_ms + number(3) * 3_600_000);
            let row = json!({"window_end": window_end, "name": name, "n": number(2), "until": until});
            format!("{}{row}\n", &words[0][..words[0].len() - name.len()])
        };
        changes.split(',').map(line).collect()
    }

    /// Writes twice, and returns what Redis holds both times, as `name=n`.
    #[track_caller]
    fn after(&mut self, changes: &str) -> String {
        self.driver.write(&self.lines(changes));
        let held = self.held();
        self.driver.deliver().unwrap();
        assert_eq!(self.held(), held, "after repeating {changes}");
        held
    }

    fn held(&self) -> String {
        let n_of = |row: String| serde_json::from_str::<Value>(&row).unwrap()["n"].to_string();
        let held: BTreeMap<String, String> = match self.ask::<String>("TYPE $out").as_str() {
            "zset" => self.ask("ZRANGE $out 0 -1 WITHSCORES"),
            "hash" => {
                let fields: BTreeMap<String, String> = self.ask("HGETALL $out");
                fields.into_iter().map(|(name, row)| (name, n_of(row))).collect()
            }
            _ => {
                let get = |name: &str| {
                    Some((name.to_owned(), n_of(self.ask::<Option<String>>(&format!("GET $out:{name}"))?)))
                };
                ["a", "b", "c"].into_iter().filter_map(get).collect()
            }
        };
        Vec::from_iter(held.iter().map(|(name, n)| format!("{name}={n}"))).join(" ")
    }

    fn ask<T: redis::FromRedisValue>(&self, command: &str) -> T {
        let command = command.replace("$out", &self.key);
        if !self.url.contains(',') {
            return tell_redis(&self.url, &command);
        }
        let cluster = redis::cluster::ClusterClient::new(self.url.split(',')).unwrap();
        let mut asked = redis::Cmd::new();
        asked.arg(Vec::from_iter(command.split(' '))).query(&mut cluster.get_connection().unwrap()).unwrap()
    }
}

#[test]
fn a_key_gets_its_new_row_or_is_removed_on_a_server_and_a_cluster() {
    let weir = installation();
    for url in [weir.redis_url.clone(), variable("WEIR_TEST_REDIS_CLUSTER")] {
        for target in [STRING, HASH, &format!("{STRING}{EXPIRING}"), &format!("{HASH}{EXPIRING}")] {
            let mut stored = Stored::at(&weir, &url, ", PRIMARY KEY (name)", target);
            assert!(!stored.driver.takes_rows_early(), "it waits for the checkpoint");
            assert_eq!(stored.after("a 2 1 5, b 2 1 5, c 2 1 5"), "a=1 b=1 c=1");
            // The last row of a key counts, even if it expires sooner.
            assert_eq!(stored.after("a 2 2 6, a 2 3 4, b 2 2 5, -b 2 2 5"), "a=3 c=1");
            assert_eq!(stored.after("-c 2 1 5, c 1 4 5, -a 2 3 4, -b 2 2 5"), "c=4");
        }
    }
}

#[test]
fn a_row_that_shares_its_place_with_a_newer_one_neither_replaces_nor_removes_it() {
    let weir = installation();
    for target in [STRING, HASH, SORTED_SET] {
        for expiry in ["", EXPIRING].into_iter().filter(|expiry| target != SORTED_SET || !expiry.is_empty()) {
            let mut stored = Stored::new(&weir, BY_WINDOW, &format!("{target}{expiry}"));
            assert_eq!(stored.after("a 1 1 1, a 2 2 2, b 2 2 2"), "a=2 b=2");
            assert_eq!(stored.after("a 1 3 1"), "a=2 b=2", "{target}{expiry}");
            assert_eq!(stored.after("-a 1 3 1"), "a=2 b=2");
            assert_eq!(stored.after("a 2 4 2, a 1 5 1"), "a=4 b=2");
            assert_eq!(stored.after("a 2 6 2, -a 2 6 2"), "b=2");
            assert_eq!(stored.after("-b 2 2 2"), "");
        }
    }
}

#[test]
fn any_batch_ends_the_same_when_it_is_repeated() {
    let weir = installation();
    let mut random = StdRng::seed_from_u64(1);
    for target in [
        STRING,
        HASH,
        &format!("{STRING}{EXPIRING}"),
        &format!("{HASH}{EXPIRING}"),
        &format!("{SORTED_SET}{EXPIRING}"),
    ] {
        for primary_key in ["", ", PRIMARY KEY (name)", BY_WINDOW] {
            let mut stored = Stored::new(&weir, primary_key, target);
            for _ in 0..60 {
                let change = |_| {
                    let sign = if !primary_key.is_empty() && random.random_bool(0.4) { "-" } else { "" };
                    let name = ["a", "b", "c"][random.random_range(0..3)];
                    let [window, n, hours] = [3, 1000, 3].map(|most| random.random_range(1..=most));
                    format!("{sign}{name} {window} {n} {hours}")
                };
                stored.after(&Vec::from_iter((0..4).map(change)).join(", "));
            }
        }
    }
}

#[test]
fn a_revision_moves_the_expiry_and_respects_lifts_and_what_operators_have_set() {
    let weir = installation();
    let mut stored = Stored::new(&weir, BY_WINDOW, &format!("{STRING}{EXPIRING}"));
    assert_eq!(stored.after("a 5 1 9, b 5 1 9, c 5 1 9, a 5 2 3"), "a=2 b=1 c=1");
    assert_eq!(stored.after("a 5 3 2, b 5 2 -9"), "a=3 c=1");
    assert_eq!(stored.ask::<i64>("PEXPIRETIME $out:a"), stored.start_ms + 7_200_000);

    stored.ask::<()>(&format!("SET {} 5000", Address::lift_marker(&format!("{}:a", stored.key))));
    stored.ask::<()>("DEL $out:a");
    stored.ask::<()>("PERSIST $out:c");
    assert_eq!(stored.after("a 5 4 9, -c 5 1 9"), "c=1");
    assert_eq!(stored.after("a 5 5 9, a 6 6 1, c 5 2 9"), "a=6 c=1");
}

#[test]
fn a_deletion_tells_its_row_from_one_that_differs_in_the_last_digit_or_only_quotes_it() {
    let weir = installation();
    let options = format!(
        "connector = 'redis', address = '{}', format = 'json', target = 'string', 'target.key' = 'one'",
        weir.redis_url
    );
    let mut sink = Driver::connect(&weir, "id BIGINT PRIMARY KEY, note JSON", &options);
    let exists = || tell_redis::<bool>(&weir.redis_url, "EXISTS one");
    let row = json!({"id": 9_007_199_254_740_993_i64, "note": r#"{"id":5}"#});
    sink.write(&row.to_string());
    sink.write("-{\"id\":9007199254740992}\n-{\"id\":5}\n-{\"id\":9}");
    assert!(exists());
    sink.write(&format!("-{row}"));
    assert!(!exists());

    let mut raw =
        Driver::connect(&weir, "value TEXT PRIMARY KEY", &options.replace("'json'", "'raw_string'"));
    raw.write(r#"{"value":"a"}"#);
    raw.write(r#"-{"value":"b"}"#);
    assert!(exists());
    raw.write(r#"-{"value":"a"}"#);
    assert!(!exists());
}

#[test]
fn refusals_name_rows_of_the_batch_and_spare_deletions() {
    let weir = installation();
    let mut stored = Stored::new(&weir, BY_WINDOW, &format!("{HASH}{EXPIRING}"));
    let endless = json!({"window_end": time_text(1000), "name": "a"});
    assert_eq!(Vec::from_iter(stored.driver.refusals(&format!("-{endless}\n{endless}")).into_keys()), [1]);
    assert_eq!(stored.after("a 1 1 1"), "a=1");
    stored.driver.write(&format!("-{endless}"));
    assert_eq!(stored.held(), "");

    stored.ask::<()>("SET $out text EX 60");
    let refusals = stored.driver.try_write(&stored.lines("a 1 1 1, -a 1 1 1, b 1 1 1")).unwrap();
    assert_eq!(Vec::from_iter(refusals.iter().map(|(row, _)| *row)), [2]);
}

#[test]
fn the_documented_user_may_revise_and_delete() {
    let weir = installation();
    for redis in GuardedRedis::both() {
        let user = format!("{}writer", weir.prefix);
        redis.documented_user("weir-sink", &user, "keyed:*");
        let url = format!("redis://{user}:hunter2,@x@{}", redis.admin_url.split_once('@').unwrap().1);
        for target in [STRING, HASH, SORTED_SET] {
            let mut stored = Stored::at(&weir, &url, BY_WINDOW, &format!("{target}{EXPIRING}"));
            stored.url = redis.admin_url.clone();
            stored.after("a 1 1 1, b 1 1 1");
            assert_eq!(stored.after("a 1 2 1, -b 1 1 1"), "a=2");
        }
    }
}

#[test]
fn without_a_key_an_old_window_replaces_no_newer_one() {
    let weir = installation();
    for target in [STRING, HASH] {
        for more in ["", ", 'target.ttl_secs' = 600", ", 'json.timestamp_format' = 'unix_millis'", EXPIRING] {
            let mut stored = Stored::new(&weir, "", &format!("{target}{more}"));
            assert!(stored.driver.takes_rows_early(), "it is written at once");
            assert_eq!(stored.after("a 10 1 1, a 9 2 1, b 5 1 1"), "a=1 b=1");
            assert_eq!(stored.after("a 9 3 1, b 6 2 1, c 1 1 1"), "a=1 b=2 c=1", "{target}{more}");
            assert_eq!(stored.after("a 10 4 1"), "a=4 b=2 c=1");
        }
    }
    // Another field has made the hash last longer than this row.
    let mut hash = Stored::new(&weir, "", &format!("{HASH}{EXPIRING}"));
    hash.after("a 1 1 1, b 3 1 3");
    assert_eq!(hash.after("a 2 2 2, b 2 2 2"), "a=2 b=1");
}

#[test]
fn a_sink_that_cannot_tell_windows_apart_has_no_grace_unless_it_asks() {
    let grace = |columns: &str, more: &str| {
        let options = format!("connector = 'redis', address = 'redis://unused', {STRING}{more}");
        let mut pipeline = plan(&job(columns, &options), "unused");
        Tables::read("job", &pipeline, &Default::default()).unwrap().withhold_grace(&mut pipeline);
        pipeline.sinks[0].table.grace_ns
    };
    assert_eq!(grace("name TEXT, until TIMESTAMP", ""), Some(0));
    assert_eq!(grace("name TEXT, until TIMESTAMP", ", grace = '1 second'"), Some(1_000_000_000));
    assert_eq!(grace("name TEXT, until TIMESTAMP", EXPIRING), None);
    assert_eq!(grace("name TEXT, window_start TIMESTAMP", ""), None);
    assert_eq!(grace("name TEXT, minute TIMESTAMP, PRIMARY KEY (name, minute)", ""), None);
    assert_eq!(grace("name TEXT PRIMARY KEY", ""), None);
}

#[test]
fn a_key_that_a_revision_could_move_is_refused() {
    let project = Project::new();
    for (primary_key, target, problem) in [
        ("window_end", STRING, "`name` says where a row goes"),
        ("window_end, n", SORTED_SET, "`name` says where a row goes"),
        ("name, n", SORTED_SET, "two rows that differ only in `n`"),
    ] {
        let options = format!("connector = 'redis', address = '${{redis_url}}', {target}{EXPIRING}");
        project.write("job.sql", job(&format!("{COLUMNS}, PRIMARY KEY ({primary_key})"), &options));
        assert_mentions(&project.fails("check job.sql"), &[problem]);
    }
}
