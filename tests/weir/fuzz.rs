//! Seeded mutation of valid input for each parser of ours. `FUZZ_ROUNDS` multiplies the effort.

use std::sync::Arc;

use rand::prelude::*;
use weir_connectors::file::FileSource;
use weir_connectors::format::{Format, Layout, TimeFormat};
use weir_engine::{Origin, RawBatch, Source};
use weir_plan::{Pipeline, Settings};

use crate::support::{Project, case, repository, text_of};

const SPLINTERS: &[&str] = &[
    "\"",
    "'",
    "\\",
    "\\x",
    "\\u",
    "\\ud800",
    ",",
    ";",
    "\t",
    "|",
    "\n",
    "\r",
    "{",
    "}",
    "[",
    "]",
    "(",
    ")",
    ":",
    "-",
    ".",
    "e",
    "é",
    "\u{feff}",
    " ",
    "null",
    "NULL",
    "${",
    "${x}",
    "9223372036854775807",
    "-9223372036854775808",
    "1e999",
    "1e-99999999999999999999",
    "0",
    "%",
    "] \"",
    "?",
    "#",
    "&",
    "://",
    "## ",
    "*",
];

fn mutants(seed: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let rounds: usize = std::env::var("FUZZ_ROUNDS").map_or(1, |rounds| rounds.parse().unwrap());
    let mut random = StdRng::seed_from_u64(seed.len() as u64);
    (0..count * rounds).map(move |_| {
        let mut bytes = seed.to_vec();
        for _ in 0..random.random_range(1..4) {
            let [start, from] = [bytes.len(), seed.len()].map(|length| random.random_range(0..=length));
            let replacement = match random.random_range(0..4) {
                0 => vec![random.random()],
                1 => seed[from..seed.len().min(from + random.random_range(0..30))].to_vec(),
                _ => SPLINTERS.choose(&mut random).unwrap().as_bytes().to_vec(),
            };
            bytes.splice(start..bytes.len().min(start + random.random_range(0..4)), replacement);
        }
        bytes
    })
}

fn features() -> String {
    std::fs::read_to_string(repository("tests/dialect/features.sql")).unwrap()
}

fn plan(sql: &str) -> Result<Pipeline, weir_plan::PlanError> {
    weir_plan::plan(
        sql,
        &Settings::from([("x".to_owned(), weir_plan::Value::Integer(-1))]),
        &Default::default(),
    )
}

#[test]
fn sql_is_planned_or_refused() {
    let (sql, mut planned) = (features(), 0);
    for mutant in mutants(sql.as_bytes(), 400) {
        let mutant = String::from_utf8_lossy(&mutant);
        let checked = plan(&mutant).and_then(|pipeline| {
            weir_connectors::Tables::read("fuzz", &pipeline, &Default::default())?;
            weir_engine::validate(&pipeline)
        });
        match checked {
            Ok(()) => planned += 1,
            Err(error) => assert!(error.render("sql", &mutant).contains("--> sql:")),
        }
    }
    assert!(planned > 0);
}

#[test]
fn a_json_record_is_decoded_or_rejected_without_touching_its_neighbours() {
    let seed = br#"{"at":"2026-01-01T00:00:00.5+01:00","id":"12","customer":"a\n","total":1.5e1,"items":[{"sku":"s","count":3}],"address":{"city":"x"},"extra":[{}]}"#;
    let decoder = Format::JSON.decoder(&plan(&features()).unwrap().sources[0].table);
    let numeric_time =
        String::from_utf8_lossy(seed).replace("\"2026-01-01T00:00:00.5+01:00\"", "1767225600000.5");
    let envelope = br#"{"schema":{"fields":[{"field":"after","fields":[{"field":"at","name":"io.debezium.time.Date"},{"field":"customer","name":"io.debezium.time.MicroTime"},{"field":"total","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]}]},"payload":{"op":"c","after":{"at":20487,"id":1,"customer":1,"total":"B88="}}}"#;
    for mutant in
        mutants(seed, 10_000).chain(mutants(numeric_time.as_bytes(), 5_000)).chain(mutants(envelope, 5_000))
    {
        let mut batch = RawBatch::new(Origin::File("fuzz".into()), 0);
        [&seed[..], &mutant, seed].iter().for_each(|record| batch.push(0, None, None, Some(record)));
        let decoded = decoder.decode(&batch);
        let (rows, context) = (decoded.records.len(), String::from_utf8_lossy(&mutant));
        assert!(rows >= 2 && rows + decoded.rejected.len() == 3, "{context}");
        assert!(
            decoded.columns.iter().all(|column| column.slice(0, 1) == column.slice(rows - 1, 1)),
            "{context}"
        );
    }
}

#[test]
fn a_time_is_read_or_refused() {
    let seeds = [
        "Tue Feb 03 11:00:00,5 GMT+01:00 2026",
        "2026-02-03T11:00:00.5[Europe/Paris]",
        "Feb 3, 2026, 1:00 PM CET",
    ];
    let texts = seeds.iter().flat_map(|seed| mutants(seed.as_bytes(), 5_000));
    let read = texts.filter(|text| TimeFormat::Rfc3339.parse(&String::from_utf8_lossy(text)).is_ok());
    assert!(read.count() > 100);
}

#[test]
fn a_file_is_read_or_refused() {
    let (file, table) =
        (tempfile::NamedTempFile::new().unwrap(), plan(&features()).unwrap().sources.remove(0).table);
    let mut records = 0;
    let csv =
        b"Title\r\nAt;ID;Customer;Total\r\n2026-01-01;1;\"a;\"\"b\nc\";1,5\r\n;;;\r\n2026-01-02;2;d;3\r\n";
    let array =
        b"[\n {\"at\": \"2026-01-01\", \"id\": 1,\n  \"customer\": \"a\\\"]\"},\n {\"items\": [{}]}\n]";
    for mutant in mutants(csv, 1_200).chain(mutants(array, 300)) {
        std::fs::write(&file, mutant).unwrap();
        for layout in [Format::JSON.layout(&table), Layout::Unknown] {
            let mut source = FileSource::new(vec![file.path().to_owned()], layout, Arc::default());
            while let Ok(batches @ [_, ..]) = source.poll(&[], 1).as_deref() {
                records += Format::JSON.decoder(&table).decode(&batches[0]).records.len();
            }
        }
    }
    assert!(records > 500);
}

#[test]
fn the_log_functions_never_panic() {
    let line = case("access.log").lines().next().unwrap().replace("/item/3", "http://h/\\xC3\\\"?id=1&a#f");
    let wrapped = serde_json::json!({"message": line}).to_string();
    let lines: Vec<Vec<u8>> =
        mutants(line.as_bytes(), 20_000).chain(mutants(wrapped.as_bytes(), 5_000)).collect();
    let project = Project::new();
    let report =
        project.write("log", lines.join(&b'\n')).fails("run pipelines/hot_keys.sql --input log --output out");
    assert!(report.contains("were set aside"), "{report}");
    assert!(!project.read("out/dead_letters.jsonl").contains("panicked"));
    assert!(!project.rows("out/hot_keys.jsonl").is_empty());
}

#[test]
fn a_test_file_passes_or_fails() {
    let project = Project::new();
    let tests = project.read("pipelines/risk_checks.test.md");
    for mutant in mutants(&tests.as_bytes()[tests.rfind("## ").unwrap()..], 40) {
        let output = project
            .write("pipelines/risk_checks.test.md", &mutant)
            .command("test pipelines/risk_checks.sql --rewrite")
            .output()
            .unwrap();
        assert!(
            matches!(output.status.code(), Some(0 | 1)) && !text_of(&output).contains("panicked"),
            "{}",
            text_of(&output)
        );
    }
}
