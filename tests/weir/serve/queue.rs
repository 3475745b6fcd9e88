//! The queue, and what reviews do to it.

use serde_json::{Value, json};

use super::reviews::review;
use super::{Server, add_alerts};
use crate::support::services::Installation;
use crate::support::{now_ms, time_text};

/// Gives `user-0` and on an alert each, the later ones older. A server that starts restores their restrictions.
pub fn restrict_users(weir: &Installation, users: usize) {
    let insert = format!(
        "INSERT INTO login_alerts (window_end, rule, subject_type, subject, value, restrict_until) \
         SELECT now() - 60 - number, 'many_ips', 'user', concat('user-', toString(number)), 4, now() + 7200 FROM numbers({users})"
    );
    weir.database().execute(&insert, &[]).unwrap();
}

pub fn confirm_users(weir: &Installation, users: usize) {
    let insert = format!(
        "INSERT INTO reviews SELECT now(), toString(generateUUIDv4()), 'user', concat('user-', toString(number)), \
         'confirm', now(), 'a colleague', '' FROM numbers({users})"
    );
    weir.database().execute(&insert, &[]).unwrap();
}

#[test]
fn a_review_is_recorded_once_and_covers_only_what_was_seen() {
    let mut weir = Installation::new();
    weir.set("serve_reviewer_tokens", "night shift: reviewing-reviewing");
    weir.succeeds("migrate pipelines/login_anomalies.sql");
    let (server, start_ms) =
        (Server { token: Some("reviewing-reviewing"), ..Server::ready(&weir) }, now_ms() - 60_000);
    let status = || server.rows("/v1/queue?status=all&subject=u")[0]["status"].clone();
    let decide = |decision: &str, id: &str, alerts: u64| {
        let mut body = review("u", decision, Some(start_ms));
        (body["id"], body["alerts"]) = (id.into(), alerts.into());
        server.post("/v1/reviews", &body).0
    };
    add_alerts(&weir, "u", start_ms, 3);
    add_alerts(&weir, "other", start_ms, 1);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(decide("confirm", "a", 3), 201));
        }
    });
    assert_eq!(status(), "confirmed");

    add_alerts(&weir, "u", start_ms - 5000, 1);
    assert_eq!(
        [decide("lift", "b", 3), decide("lift", "a", 4), decide("lift", "b", 4), decide("lift", "b", 4)],
        [409, 409, 201, 201]
    );
    assert_eq!((decide("confirm", "c", 4), status()), (409, json!("lifted")));
    let reviews = server.rows("/v1/reviews");
    assert_eq!(Vec::from_iter(reviews.iter().map(|row| &row["reviewer"])), ["night shift"; 2]);

    add_alerts(&weir, "u", start_ms + 5000, 1);
    let entry = &server.rows("/v1/queue?rule=rule2")[0];
    assert_eq!(
        [&entry["status"], &entry["alerts"], &entry["latest"]],
        [&json!("open"), &json!(5), &json!(time_text(start_ms + 5000))]
    );
    let busiest = &server.rows("/v1/rules")[0];
    let figures: [&Value; 5] =
        ["rule", "alerts", "subjects", "reviewed", "lifted"].map(|name| &busiest[name]);
    assert_eq!(json!(figures), json!(["rule0", 4, 2, 2, 2]));
}

#[test]
fn cursors_and_pages_give_each_subject_once() {
    let weir = Installation::new();
    weir.succeeds("migrate pipelines/login_anomalies.sql");
    restrict_users(&weir, 2500);
    confirm_users(&weir, 1200);
    let (server, mut subjects) = (Server::start(&weir), Vec::new());
    let mut page = server.json("/v1/queue?limit=500");
    assert_eq!(page["total"], 1300);
    loop {
        subjects.extend(page["rows"].as_array().unwrap().iter().map(|row| row["subject"].clone()));
        let Some(cursor) = page["next_cursor"].as_str() else { break };
        page = server.json(&format!("/v1/queue?limit=500&cursor={cursor}"));
    }
    assert_eq!(subjects, Vec::from_iter((1200..2500).map(|user| json!(format!("user-{user}")))));
    assert_eq!(server.rows("/v1/queue?limit=500&page=3")[0]["subject"], "user-2200");
}
