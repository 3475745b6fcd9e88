//! Files of JSON that is not one object per line.

use std::sync::Arc;

use rand::prelude::*;
use serde_json::{Value, json};
use weir_connectors::file::FileSource;
use weir_connectors::format::Layout;
use weir_engine::{Payload, Source};

use crate::support::{Project, assert_mentions, case};

/// Each record's line, and its value unless it is unreadable.
fn records(text: &str, layout: Layout) -> Result<Vec<(i64, Option<Value>)>, String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let (mut source, mut records) =
        (FileSource::new(vec![file.path().to_owned()], layout, Arc::default()), Vec::new());
    while !source.open_partitions().is_empty() {
        for batch in source.poll(&[], 1).map_err(|fault| fault.to_string())? {
            records.extend(batch.records.iter().map(|record| match &record.payload {
                Payload::Bytes(range) => {
                    (record.position, serde_json::from_slice(&batch.bytes[range.clone()]).ok())
                }
                _ => (record.position, None),
            }));
        }
    }
    Ok(records)
}

#[test]
fn records_keep_their_values_and_lines_across_blocks() {
    let mut random = StdRng::seed_from_u64(1);
    let pieces = ["\"", "\\", "{", "}", "[", "]", ",", "\n", "é", "padding, padding"];
    let mut text =
        || String::from_iter((0..random.random_range(0..40)).map(|_| *pieces.choose(&mut random).unwrap()));
    let objects = Vec::from_iter((0..6000).map(|id| json!({"id": id, "list": [{"text": text()}]})));
    let pretty = Vec::from_iter(objects.iter().map(|object| format!("{object:#}")));
    let compact = Vec::from_iter(objects.iter().map(Value::to_string));
    let height = pretty[0].lines().count() as i64;
    let files = [
        (format!("{:#}", json!(objects)).replace('\n', "\r\n"), 2, height),
        (json!(objects).to_string(), 1, 0),
        (format!("\n[{}]", compact.join(",\n")), 2, 1),
        (pretty.join("\n"), 1, height),
        (compact.concat(), 1, 0),
        (format!("[{}]", compact.join("]\n[")), 1, 1),
    ];
    for (text, first_line, step) in files {
        let expected =
            (0..).zip(&objects).map(|(index, object)| (first_line + index * step, Some(object.clone())));
        assert!(records(&text, Layout::Unknown).unwrap().into_iter().eq(expected), "{}", &text[..40]);
    }
}

#[test]
fn a_bad_item_costs_that_item_alone() {
    let huge = "x".repeat(9 << 20);
    let text = format!("[\n{{\"a\":\"{huge}\"}},\nnull,\n{{\"a\": \"open\n}},\n{{\"a\":1}}\n]");
    let found = records(&text, Layout::Unknown).unwrap();
    assert_eq!(found, [(2, None), (3, Some(Value::Null)), (4, None), (6, Some(json!({"a": 1})))]);
}

#[test]
fn a_missing_or_extra_bracket_refuses_the_file() {
    let files = [
        ("[{\"a\":1},\n{\"a\":2}", "array that starts at line 1 is not closed"),
        ("[{\"a\":1},\n{\"a\":", "record that starts at line 2 is not closed"),
        ("[{\"a\":1},\n{\"a\":2,\n{\"a\":3}]", "is not closed"),
        ("[{\"a\":1},\n\"b\":2}]", "`}` too many, at line 2"),
    ];
    for (text, cause) in files {
        assert_mentions(&records(text, Layout::Unknown).unwrap_err(), &[cause]);
    }
}

#[test]
fn lines_that_only_start_like_json_stay_lines() {
    for text in
        ["[2026-02-03 10:00:00] a\n[2026-02-03 10:00:01] b", "[1] a\n[2] b", "{\"a\":\"cut\n{\"a\":1}"]
    {
        assert_eq!(records(text, Layout::Unknown).unwrap().len(), 2, "{text}");
    }
    assert_eq!(records("[[1,2],[3,4]]", Layout::Lines).unwrap()[1].1, Some(json!([3, 4])));
    let batches = "[{\"a\":1},{\"a\":2}]\n[{\"a\":3}]\n";
    assert_eq!(records(batches, Layout::Lines).unwrap().len(), 2);
    assert_eq!(records(batches.lines().next().unwrap(), Layout::Lines).unwrap()[1].1, Some(json!({"a": 2})));
}

#[test]
fn a_dead_letter_names_the_line_where_its_item_starts() {
    let project = Project::new();
    let good = case("trades.jsonl").lines().take(2).collect::<Vec<_>>().join(",\n");
    let text = format!("[\n{good},\n{{\n  \"ts\": \"soon\"\n}}\n]");
    project.write("in.gz", super::gzip(&text)).succeeds(&format!("{} in.gz", super::RUN));
    assert_eq!(project.rows("out/dead_letters.jsonl")[0]["line"], 4);
}
