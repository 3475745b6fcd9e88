//! A running pipeline's condition, in words.

use std::time::Duration;

use chrono::{DateTime, Utc};
use weir_engine::{Holder, PipelineHealth, SinkHealth};

use super::logging::count;

pub fn describe(health: &PipelineHealth, origin: &str) -> String {
    let mut lines = vec![format!("{} at {origin} {}", health.pipeline, role(health))];
    lines.extend(health.rebuild.map(|rebuild| format!("rebuilding: {rebuild}")));
    if health.phase == "running" {
        lines.push(match health.lag {
            0 => "lag: none, it has read everything".to_owned(),
            lag => format!("lag: {} records are unread", count(lag as u64)),
        });
        lines.extend(clock(health));
    }
    for withheld in &health.withheld {
        let until = withheld.until.as_ref().map_or("for good".to_owned(), |until| format!("up to {until}"));
        lines.push(format!("`{}` is withheld {until}, since Kafka had lost some of its rows", withheld.view));
    }
    if health.is_outbox_full {
        lines.push("the outbox is full, so nothing is read until a sink catches up".to_owned());
    }
    lines.extend(health.sinks.iter().map(sink));
    let others =
        health.waiting_for.iter().filter(|service| health.sinks.iter().all(|of| of.sink != **service));
    lines.extend(others.map(|service| format!("waiting for {service}")));
    // A service's message may hold anything.
    Vec::from_iter(lines.iter().map(|line| line.replace(char::is_control, " "))).join("\n  ") + "\n"
}

fn role(health: &PipelineHealth) -> String {
    match (&health.phase[..], &health.error) {
        (_, Some(error)) => format!("has failed: {error}"),
        ("standby", _) => "is a standby, ready to take over".to_owned(),
        ("running" | "rebuilding", _) => "is the leader".to_owned(),
        ("ended", _) => "has ended".to_owned(),
        (phase, _) => format!("is {phase}"),
    }
}

/// None if nothing has waited for it yet.
fn clock(health: &PipelineHealth) -> Option<String> {
    let held = health.clock_held_by.as_ref().map(holder);
    let Some(clock) = &health.clock else { return Some(format!("clock: not started, {}", held?)) };
    let behind = DateTime::parse_from_rfc3339(clock).map_or(0, |at| (Utc::now() - at.to_utc()).num_seconds());
    let held = held.unwrap_or_else(|| "running on by itself, since every partition is idle".to_owned());
    Some(format!("clock: {clock}, {} behind the present, {held}", span(behind)))
}

fn holder(Holder { table, partition, lag, has_given_rows }: &Holder) -> String {
    let reason = match lag {
        Some(lag @ 1..) => format!("which has {} records to read", count(*lag as u64)),
        _ if *has_given_rows => "whose rows are the oldest".to_owned(),
        _ => "which has given no row yet".to_owned(),
    };
    format!("held by partition {partition} of `{table}`, {reason}")
}

fn sink(SinkHealth { sink, backlog_rows, backlog_seconds, down }: &SinkHealth) -> String {
    let backlog = match *backlog_rows {
        0 => "up to date".to_owned(),
        rows => format!("{} rows wait, the oldest for {}", count(rows as u64), span(*backlog_seconds)),
    };
    down.as_ref().map_or_else(
        || format!("sink `{sink}`: {backlog}"),
        |cause| format!("sink `{sink}`: {backlog}. It is down: {cause}"),
    )
}

fn span(seconds: i64) -> String {
    indicatif::HumanDuration(Duration::from_secs(seconds.max(0) as u64)).to_string()
}
