//! The shipped UDFs under Arroyo's own macro.

use std::collections::BTreeMap;
use std::process::Command;

use super::cache;
use crate::support::{Project, assert_mentions, repository, text_of};

/// Each file is a library of one scratch package, set up as Arroyo's compiler would.
#[test]
fn every_udf_compiles_with_the_real_plugin() {
    let mut dependencies = BTreeMap::from([("arroyo-udf-plugin".to_owned(), "\"0.2\"".to_owned())]);
    let (mut targets, mut count) = (String::new(), 0);
    for path in std::fs::read_dir(repository("udfs")).unwrap().map(|entry| entry.unwrap().path()) {
        let source = std::fs::read_to_string(&path).unwrap();
        let listed =
            source.split_once("[dependencies]").map_or("", |(_, rest)| rest.split("*/").next().unwrap());
        for (name, version) in listed.lines().filter_map(|line| line.split_once('=')) {
            let known = dependencies.entry(name.trim().to_owned()).or_insert(version.trim().to_owned());
            assert_eq!(known, version.trim(), "{} asks for another {name}", path.display());
        }
        let name = path.file_stem().unwrap();
        targets += &format!("[[example]]\nname = {name:?}\npath = {path:?}\ncrate-type = [\"lib\"]\n");
        count += 1;
    }
    let dependencies: String =
        dependencies.iter().map(|(name, version)| format!("{name} = {version}\n")).collect();
    let (package, scratch) =
        ("[package]\nname = \"udfs\"\nedition = \"2021\"\n[workspace]", tempfile::tempdir().unwrap());
    std::fs::write(
        scratch.path().join("Cargo.toml"),
        format!("{package}\n[dependencies]\n{dependencies}{targets}"),
    )
    .unwrap();
    let output = Command::new("cargo")
        .args(["check", "--examples", "--message-format", "json-render-diagnostics"])
        .current_dir(scratch.path())
        .env("CARGO_TARGET_DIR", cache("arroyo-udf-check"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(text_of(&output).matches(r#""kind":["example"]"#).count(), count);
}

#[test]
fn arguments_that_a_call_leaves_out_are_sent_as_nulls() {
    let (project, file) = (Project::new(), "pipelines/login_anomalies.sql");
    project.edit(file, ", checked_proxies('${trusted_proxies}')", "");
    assert_mentions(
        &project.prints(&format!("deploy {file} --dry-run")),
        &["ip_network(ip, CAST(NULL AS TEXT))"],
    );
}
