//! Checks over files, comparisons, and what the planner refuses. No service is needed.

mod compare;
pub mod twin;

use serde_json::json;

use crate::support::{Project, assert_mentions, time_text};

const REQUEST: &str =
    "CREATE TABLE r (id TEXT NOT NULL PRIMARY KEY, who TEXT, amount BIGINT) WITH (connector = 'request');";

#[test]
fn a_backtest_decides_as_the_twin_does() {
    let project = Project::new();
    project.write("checks/twin.sql", twin::CHECK);
    for seed in 0..4 {
        let (mut requests, mut time_ms) = (twin::requests("who", seed, 1500), 1_767_225_600_000);
        let mut lines = String::new();
        for request in &mut requests {
            // Often exactly on a window's edge.
            time_ms += request["n"].as_i64().unwrap() % 4 * 10 + request["amount"].as_i64().unwrap_or(0) % 2;
            request["ts"] = time_text(time_ms).into();
            lines += &format!("{request}\n");
        }
        project.write("r.jsonl", lines).succeeds("run checks/twin.sql --input r.jsonl --output out");
        twin::assert_agrees(&requests, &project.rows("out/decisions.jsonl"));
    }
}

#[test]
fn a_backtest_reads_a_spreadsheet_with_lists_and_restrictions() {
    let project = Project::new();
    let claims = "TS;User ID;Tag;Op ID;Amount;IP\r\n2026-01-01 00:00:03;a;spin;2;5;\r\n\r\n2026-01-01 00:00:01;a;spin;1;5;\r\n\
                  2026-01-01 00:00:04;b;spin;1;5;198.51.100.7\r\n2026-01-01 00:00:05;c;spin;1;5;\r\n";
    let restriction = json!({"window_end": "2026-01-01T00:00:00Z", "subject_type": "user", "subject": "c",
                             "restrict_until": "2026-01-01T01:00:00Z"});
    project.write("claims.csv", claims).write("lists.csv", "list,value\nblocked_networks,198.51.100.0/24\n");
    project.write("alerts.jsonl", restriction.to_string()).succeeds(
        "run checks/reward.sql --input claim=claims.csv lists=lists.csv restrictions=alerts.jsonl --output out",
    );
    let reasons =
        Vec::from_iter(project.rows("out/decisions.jsonl").into_iter().map(|row| row["reason"].clone()));
    assert_eq!(reasons, ["ok", "too_frequent", "ip_blocked", "user_restricted"]);
}

#[test]
fn what_a_check_cannot_do_is_refused_with_its_cause() {
    let project = Project::new();
    let when =
        |condition: &str| format!("{REQUEST} SELECT CASE WHEN {condition} THEN 'no' END AS reason FROM r;");
    for (sql, cause) in [
        (when("avg(amount) OVER (PARTITION BY who) > 1"), "no avg()"),
        (when("count(*) OVER (PARTITION BY who ORDER BY ts ROWS 3 PRECEDING) > 1"), "RANGE INTERVAL"),
        (when("listed('blocked_user', who)"), "blocked_users"),
        (when("restricted(who, who)"), "constant subject type"),
        (when("count(*) OVER (PARTITION BY who) > -1"), "below zero"),
        (
            when("count(*) OVER (PARTITION BY who) > 1").replace("'request'", "'request', shard_by = 'id'"),
            "PARTITION BY must",
        ),
        (when("true").replace(" PRIMARY KEY", ""), "needs a PRIMARY KEY"),
        (when("true").replace("'no'", "'ok'"), "give NULL"),
        (format!("{REQUEST} SELECT who FROM r;"), "one column, `reason`"),
        (format!("{REQUEST} SELECT 'no' AS reason FROM r WHERE amount > 1;"), "WHERE"),
    ] {
        assert_mentions(
            &project.write("checks/bad.sql", sql).fails("check checks/bad.sql"),
            &["checks/bad.sql", cause],
        );
    }
}

#[test]
fn a_misspelt_name_in_shadow_is_an_error_since_the_real_one_would_be_live() {
    let project = Project::new();
    for (setting, meant) in [
        ("shadow_rules=many_ip", "`many_ip`"),
        ("shadow_checks=rewards", "reward"),
        ("shadow_checks=reward.daily", "daily"),
    ] {
        assert_mentions(&project.fails(&format!("check --set {setting}")), &[meant]);
    }
}
