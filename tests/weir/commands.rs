//! `demo`, `init` and `generate`, and where settings come from.

use crate::support::{Project, assert_mentions};

#[test]
fn the_demo_catches_every_incident_and_nothing_else() {
    let report = Project::new().succeeds("demo");
    assert_mentions(
        &report,
        &[
            "Caught 6 of 6 incidents, with 0 alerts about anyone else",
            "ranks first",
            "takeover",
            "shared_device",
            "clamped",
        ],
    );
}

#[test]
fn init_never_overwrites_a_change() {
    let project = Project::new();
    project.succeeds("init .");
    project.edit("weir.toml", "hot_top = 100", "hot_top = 5");
    assert_mentions(&project.fails("init ."), &["weir.toml exists and differs"]);
    assert_mentions(&project.read("weir.toml"), &["hot_top = 5"]);
}

#[test]
fn generated_traffic_depends_only_on_its_arguments() {
    let project = Project::new();
    let traffic = |seed: u32| {
        project.prints(&format!(
            "generate rewards --output - --events 500 --start 2026-01-01T00:00:00Z --seed {seed}"
        ))
    };
    assert_eq!(traffic(1).lines().count(), 500);
    assert_eq!(traffic(1), traffic(1));
    assert_ne!(traffic(1), traffic(2));
}

#[test]
fn a_setting_is_one_value_and_the_nearest_source_wins() {
    let mut project = Project::new();
    project.write("weir.toml", "label = 'file'\nfloor = 0").write("in", "{\"n\":1}");
    project.write(
        "echo.sql",
        "CREATE TABLE i (n INT) WITH (connector = 'kafka', bootstrap_servers = 'k', topic = 'i', format = 'json');
         CREATE TABLE o WITH (connector = 'kafka', bootstrap_servers = 'k', topic = 'o', format = 'json');
         INSERT INTO o SELECT ${label} AS bare, '<${label}>' AS quoted, n -${floor} AS n FROM i; -- ${unset}",
    );
    let row = |project: &Project, options: &str| {
        project.succeeds(&format!("run echo.sql --input in --output out {options}"));
        project.rows("out/o.jsonl").remove(0)
    };
    assert_eq!(row(&project, "")["bare"], "file");
    project.set("label", "environment");
    assert_eq!(row(&project, "")["bare"], "environment");
    let hostile = "' FROM i; -- ${floor}\\";
    let found = row(&project, &format!("--set \"label={hostile}\" --set floor=-2"));
    assert_eq!(found, serde_json::json!({"bare": hostile, "quoted": format!("<{hostile}>"), "n": 3}));
}

#[test]
fn errors_do_not_repeat_passwords() {
    let project = Project::new();
    let run = "run pipelines/hot_keys.sql --input - --output out";
    for setting in [
        "redis_url=redis://:hunter2@",
        "clickhouse_url=ftp://u:hunter2@h",
        "kafka_client_configs=sasl.pasword=hunter2",
    ] {
        let error = project.fails(&format!("{run} --set {setting}"));
        assert!(!error.contains("hunter2"), "{error}");
    }
    let error = project.write("weir.toml", "kafka_password = hunter2").fails(run);
    assert!(error.contains("line 1") && !error.contains("hunter2"), "{error}");
}
