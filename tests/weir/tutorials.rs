//! The tutorials work as they are written.

use std::process::Command;

use crate::support::services::Installation;
use crate::support::{assert_mentions, repository, text_of};

/// Runs the page's `sh` blocks in one shell, and looks for the lines of its `text` blocks in the output.
fn follow(page: &str, environment: &[(String, String)]) {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let page = std::fs::read_to_string(repository(page)).unwrap().replace("8080", &port.to_string());
    let page = page.replace(".sql & pipeline", ".sql --metrics-listen 127.0.0.1:0 & pipeline");
    let blocks = |language: &'static str| {
        page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
    };
    let (folder, weir) = (tempfile::tempdir().unwrap(), std::path::Path::new(env!("CARGO_BIN_EXE_weir")));
    let path = format!("{}:{}", weir.parent().unwrap().display(), std::env::var("PATH").unwrap());
    let script = format!("trap 'kill $(jobs -p) 2>&- || true' EXIT\n{}", String::from_iter(blocks("sh\n")));
    let mut shell = Command::new("timeout");
    shell.args(["900", "bash", "-ec", &script]).current_dir(&folder).envs(environment.to_vec());
    let output = shell.env("PATH", path).env("XDG_CACHE_HOME", folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", text_of(&output));
    let promised: Vec<&str> = blocks("text\n").flat_map(str::lines).collect();
    assert!(promised.len() > 10);
    assert_mentions(&text_of(&output), &promised);
}

#[test]
fn a_new_rule_gets_to_a_denied_request_and_a_reviewed_alert() {
    follow("docs/tutorial.md", &Installation::new().environment);
}

#[test]
fn a_rule_gets_a_function_in_rust() {
    follow("docs/udf-tutorial.md", &[]);
}
