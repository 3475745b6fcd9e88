//! `weir compare`.

use serde_json::{Value, json};

use crate::support::services::Installation;
use crate::support::{Project, assert_mentions};

const LOGINS: &str = "pipelines/login_anomalies.sql";

/// The users `two`, `three` and `four` log in from that many networks.
fn logins() -> String {
    let mut lines = String::new();
    for (user, networks) in [("two", 2), ("three", 3), ("four", 4)] {
        for host in 0..networks {
            let ip = format!("192.0.2.{host}");
            lines += &format!(
                "{}\n",
                json!({"ts": "2026-01-01T00:00:01Z", "user_id": user, "ip": ip, "success": true})
            );
        }
    }
    lines
}

#[test]
fn a_range_of_a_setting_shows_what_each_value_gains_and_loses() {
    let project = Project::new();
    let text = project
        .write("logins.jsonl", logins())
        .prints(&format!("compare {LOGINS} --vary max_networks=1..4 --input logins.jsonl"));
    let parts = Vec::from_iter(text.split("From max_networks = 3 to ").skip(1));
    assert_eq!(parts.len(), 3, "{text}");
    assert_mentions(parts[0], &["max_networks = 1", "Gained 2 alerts", "user two", "user three"]);
    assert_mentions(parts[1], &["max_networks = 2", "Gained 1 alert", "user three"]);
    assert_mentions(parts[2], &["max_networks = 4", "Lost 1 alert", "user four"]);
}

#[test]
fn two_versions_of_a_check_are_compared_by_their_denials() {
    let project = Project::new();
    project.write("new.sql", project.read("checks/reward.sql").replace("${daily_cap}", "10"));
    let claims =
        "ts,user_id,tag,op_id,amount\n2026-01-01 00:00:01,small,a,1,10\n2026-01-01 00:00:02,big,a,1,11\n";
    let text =
        project.write("claim.csv", claims).prints("compare checks/reward.sql new.sql --input claim.csv");
    assert_mentions(&text, &["Gained 1", "daily_cap", "big"]);
    assert!(!text.contains("small"), "{text}");
    assert_mentions(&project.fails(&format!("compare new.sql {LOGINS} --input claim.csv")), &["check"]);
    assert_mentions(&project.fails("compare new.sql --vary daily_kap=1,2 --input claim.csv"), &["daily_kap"]);
}

#[test]
fn over_a_topic_it_writes_nothing_and_holds_the_changes_against_the_reviews() {
    let weir = Installation::new();
    weir.succeeds(&format!("migrate {LOGINS}"));
    weir.produce_lines("logins", &logins());
    let lift = "INSERT INTO reviews VALUES (now(), 'a', 'user', 'four', 'lift', '2026-01-01 00:00:05', 'on call', '')";
    weir.database().execute(lift, &[]).unwrap();
    let compare = format!("compare {LOGINS} --vary max_networks=4");
    assert_mentions(&weir.prints(&compare), &["Lost 1 alert", "lifted"]);
    let report: Value = serde_json::from_str(&weir.prints(&format!("{compare} --format json"))).unwrap();
    assert_mentions(&report.to_string(), &["\"four\"", "lift"]);
    assert_eq!((weir.consume("login_alerts"), weir.select("SELECT * FROM login_alerts")), (vec![], vec![]));
}
