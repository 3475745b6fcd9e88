//! What release 0.1 left behind still works. Never change its fixtures.
//!
//! `release-0.1` is what its `weir init` wrote. In `release-0.1-stopped`, it ran `job.sql` over
//! `before.jsonl` in Kafka until SIGTERM, and left `checkpoint` and the results in `written.jsonl`.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::services::Installation;
use crate::support::{Project, assert_mentions, assert_same_rows, parse_rows, repository};

fn copy(from: &Path, project: &Project, to: &Path) {
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        let to = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy(&entry.path(), project, &to);
        } else {
            project.write(to.to_str().unwrap(), std::fs::read(entry.path()).unwrap());
        }
    }
}

/// Leaves only the release's files in the project, and no Rust to compile them with.
fn go_back(project: &mut Project) {
    for folder in ["checks", "pipelines", "sql", "udfs"] {
        std::fs::remove_dir_all(project.path(folder)).unwrap();
    }
    copy(&repository("tests/fixtures/release-0.1"), project, Path::new(""));
    project.environment.push(("XDG_CACHE_HOME".to_owned(), project.path("cache").display().to_string()));
    project.environment.push(("PATH".to_owned(), String::new()));
}

#[test]
fn its_project_passes_its_own_tests_unchanged() {
    let mut project = Project::new();
    go_back(&mut project);
    assert_eq!(project.succeeds("check").matches("ok  pipelines/").count(), 11);
    assert_mentions(&project.succeeds("test"), &["\n44 passed"]);
}

#[test]
fn its_untouched_udfs_need_no_rust_and_get_the_shipped_functions() {
    let mut project = Project::new();
    go_back(&mut project);
    let line = "192.0.2.80:80 203.0.113.7 - - [03/Feb/2026:10:00:01 +0000] \"GET / HTTP/1.1\" 200 5";
    project.write("t.jsonl", json!({"value": line}).to_string());
    let query = "query \"SELECT ip_network(log_client(log_line(value))) AS client FROM t\" --input t.jsonl --format json";
    assert_eq!(parse_rows(&project.prints(query)), [json!({"client": "203.0.113.7"})]);
    project.edit("udfs/log_line.rs", "\"message\"", "\"text\"");
    assert_mentions(&project.fails(query), &["udfs/log_line.rs", "needs Rust"]);
}

/// A checkpoint names its topic and that topic's id, which no other cluster has.
fn adopt_checkpoint(weir: &Installation) {
    let folder = format!("state/{}job", weir.prefix);
    copy(&weir.path("checkpoint"), weir, Path::new(&folder));
    let text = weir.read("checkpoint/manifest");
    let mut manifest: Value = serde_json::from_str(text.split_once('\n').unwrap().1).unwrap();
    let bookmark = &mut manifest["progress"]["bookmarks"]["rewards"];
    (bookmark["topic"], bookmark["topic_id"]) = (weir.topic("rewards").into(), Value::Null);
    let (body, mut checksum) = (manifest.to_string(), flate2::Crc::new());
    checksum.update(body.as_bytes());
    weir.write(&format!("{folder}/manifest"), format!("weir-checkpoint 1 {:08x}\n{body}", checksum.sum()));
}

#[test]
fn a_day_of_claims_and_open_sessions_carry_on_from_its_checkpoint() {
    let mut weir = Installation::new();
    go_back(&mut weir);
    copy(&repository("tests/fixtures/release-0.1-stopped"), &weir, Path::new(""));
    adopt_checkpoint(&weir);
    let (before, after) = (weir.read("before.jsonl"), weir.read("after.jsonl"));
    weir.write("all.jsonl", before.clone() + &after)
        .succeeds("run job.sql --input all.jsonl --output backtest");

    weir.succeeds("migrate job.sql --set topic_partitions=1");
    // Blanks stand for what was read, so whatever counts must come from the checkpoint.
    weir.produce("rewards", before.lines().map(|_| "{}").chain(after.lines()).map(|line| (0, line)));
    assert_mentions(&weir.succeeds("run job.sql --until-caught-up"), &["8 read = 8 accepted"]);
    let results = [weir.rows("written.jsonl"), weir.consume("results")].concat();
    assert_same_rows("results", &results, &weir.rows("backtest/results.jsonl"));
}
