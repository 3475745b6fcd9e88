//! Every query of the Grafana dashboards and of the alert rules, on real results.

use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use weir_connectors::clickhouse::{Address, Database};

use super::together::{MORE_JOBS, MORE_STREAMS, tighten_rate_limits};
use super::{Server, escaped, silent_port};
use crate::live::clickhouse::{as_user, use_database};
use crate::live::jobs::{ALL_JOBS, run_cases};
use crate::support::services::{Installation, http};
use crate::support::{JOBS, assert_mentions, case, eventually, repository};

fn deployed(path: &str) -> String {
    std::fs::read_to_string(repository("deploy").join(path)).unwrap()
}

/// Those of all panels and variables that read from this data source.
fn queries(data_source: &str) -> Vec<String> {
    let (provisioned, mut queries) = (deployed("grafana/provisioning/datasources/weir.yml"), Vec::new());
    for file in std::fs::read_dir(repository("deploy/grafana/dashboards")).unwrap() {
        let dashboard: Value = serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        let parts = [&dashboard["panels"], &dashboard["templating"]["list"]];
        for part in parts.iter().flat_map(|parts| parts.as_array().unwrap()) {
            let uid = part["datasource"]["uid"].as_str().unwrap();
            assert!(provisioned.contains(&format!("uid: {uid}\n")), "{uid}");
            let targets = part["targets"].as_array().into_iter().flatten();
            let texts =
                targets.flat_map(|target| [&target["rawSql"], &target["expr"]]).chain([&part["query"]]);
            queries.extend(texts.filter_map(Value::as_str).filter(|_| uid == data_source).map(str::to_owned));
        }
    }
    assert!(!queries.is_empty());
    queries
}

#[test]
fn every_clickhouse_panel_has_rows() {
    let mut weir = Installation::new();
    use_database(&mut weir, "weir");
    run_cases(&weir);
    tighten_rate_limits(&mut weir);
    weir.succeeds(&format!("generate {MORE_STREAMS} --duration 60s"));
    weir.succeeds(&format!("run {MORE_JOBS} --until-caught-up"));
    let operator = json!({"service": "search", "decision": "degrade", "seconds": 60, "reviewer": "on call"});
    assert_eq!(Server::start(&weir).post("/v1/breakers", &operator).0, 201);
    assert!(deployed("grafana/provisioning/datasources/weir.yml").contains("username: grafana\n"));
    let grafana = Database::new(&Address::parse(&as_user(&weir.clickhouse_url, "grafana")).unwrap()).unwrap();
    for change in ["TRUNCATE TABLE reviews", "DROP TABLE reviews", "INSERT INTO reviews (id) VALUES ('1')"] {
        assert_mentions(&grafana.execute(change, &[]).unwrap_err().to_string(), &["ACCESS_DENIED"]);
    }
    for mut query in queries("weir-clickhouse") {
        // What Grafana and its ClickHouse plugin put in place of their macros.
        for column in ["window_end", "window_start", "reviewed_at"] {
            let range = format!("{column} >= toDateTime(1000000000) AND {column} <= toDateTime(4000000000)");
            let step = format!("toStartOfInterval(toDateTime({column}), INTERVAL 20 second)");
            query = query
                .replace(&format!("$__timeFilter({column})"), &range)
                .replace(&format!("$__timeInterval({column})"), &step);
        }
        let query = query.replace("${symbol:percentencode}", &escaped("BTC-USDT"));
        let rows: Vec<Value> =
            grafana.select(&format!("{query} SETTINGS max_execution_time = 60"), &[]).unwrap();
        let has_content = |row: &Value| row.as_object().unwrap().values().any(|value| *value != 0);
        assert!(rows.iter().any(has_content), "{query}");
    }
}

struct Prometheus(Child);

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn every_prometheus_panel_has_series_and_every_rule_its_metrics() {
    let weir = Installation::new();
    weir.succeeds("migrate");
    JOBS.iter().for_each(|(_, topic, file, _)| weir.produce_lines(topic, &case(file)));
    let pipelines = weir.start(&format!("run {ALL_JOBS} --metrics-listen 127.0.0.1:0"));
    let target = pipelines.await_ready().url_after("metrics at").replace("http://", "");
    weir.write("prometheus.yml", deployed("prometheus/prometheus.yml").replace("pipelines:9464", &target));
    weir.write("alerts.yml", deployed("prometheus/alerts.yml"));
    let (_, address) = silent_port();
    let started = Command::new("prometheus")
        .args([
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=samples",
            "--web.listen-address",
            &address,
        ])
        .current_dir(weir.path(""))
        .stderr(Stdio::null())
        .spawn();
    let _prometheus = Prometheus(started.expect("Prometheus is needed; run the tests with scripts/test"));
    let ask = |path: &str| -> Option<Value> {
        let mut answer = http().get(format!("http://{address}/api/v1/{path}")).call().ok()?;
        serde_json::from_str(&answer.body_mut().read_to_string().ok()?).ok()
    };
    let series = |query: &str| {
        let answer = ask(&format!("query?query={}", escaped(query)))?;
        assert_ne!(answer["errorType"], "bad_data", "{query}: {answer}");
        answer["data"]["result"].as_array().map(Vec::len)
    };
    for query in queries("weir-prometheus") {
        eventually(&query, || series(&query.replace("$__rate_interval", "1m")).filter(|&count| count > 0));
    }
    let rules = eventually("every rule to be evaluated", || {
        let rules = ask("rules")?["data"]["groups"][0]["rules"].as_array()?.clone();
        rules.iter().all(|rule| rule["health"] == "ok").then_some(rules)
    });
    for rule in &rules {
        assert_ne!(rule["state"], "firing", "{rule}");
        let words =
            rule["query"].as_str().unwrap().split(|letter: char| !letter.is_alphabetic() && letter != '_');
        // That one has a series only after a rebuild from too little.
        let usual = words.filter(|word| *word != "weir_incomplete_until_seconds");
        for metric in usual.filter(|word| word.starts_with("weir_")) {
            eventually(metric, || series(metric).filter(|&count| count > 0));
        }
    }
    drop(pipelines);
    eventually("the alarm", || series(r#"ALERTS{alertname="WeirUnreachable"}"#).filter(|&count| count > 0));
}
