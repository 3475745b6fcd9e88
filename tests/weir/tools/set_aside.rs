//! The last line and the exit code of a run that set records aside.

use std::io::Read;

use weir_engine::Reasons;

use crate::support::{Project, assert_mentions};

const JOB: &str = "
    CREATE TABLE i (ts TIMESTAMP NOT NULL, n BIGINT NOT NULL, WATERMARK FOR ts)
    WITH (connector = 'single_file', path = 'in', format = 'json');
    CREATE TABLE o WITH (connector = 'single_file', path = 'o.jsonl', format = 'json', grace = '0 seconds');
    INSERT INTO o SELECT sum(n) AS n FROM i GROUP BY tumble(INTERVAL '1 second');";

const WAYS_TO_RUN: [&str; 5] = [
    "run job.sql",
    "run job.sql --input i=in --output out",
    "run job.sql --input i=in --output out --as-stream --log-format json",
    "query o --pipeline job.sql",
    "query \"SELECT count(*) AS n FROM i\" --pipeline job.sql --log-format json",
];

fn project(records: &[(u32, &str)]) -> Project {
    let line = |(second, n): &(u32, &str)| format!("{{\"ts\":\"2026-01-01 00:00:{second:02}\",\"n\":{n}}}\n");
    let project = Project::new();
    project.write("job.sql", JOB).write("in", String::from_iter(records.iter().map(line)));
    project
}

/// The exit code, and the last line of standard output and error together.
fn ending(project: &Project, line: &str) -> (i32, String) {
    let (mut reader, writer) = std::io::pipe().unwrap();
    let mut child = project.command(line).stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap();
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    (child.wait().unwrap().code().unwrap(), text.lines().last().unwrap().to_owned())
}

#[test]
fn half_is_a_warning_and_more_is_a_failure_that_keeps_its_files() {
    let bad = [(1, "null"), (1, "1.5"), (1, "\"x\"")];
    for (good, code, counted) in [(3, 0, "3 of 6 records for `i`"), (2, 1, "3 of 5 records for `i`")] {
        let project = project(&[&bad[..], &vec![(1, "1"); good]].concat());
        for line in WAYS_TO_RUN {
            let (found, last) = ending(&project, line);
            assert_eq!(found, code, "{line}: {last}");
            assert_mentions(
                &last,
                &[counted, "commonest reason, for 2: `n` is 1.5, which does not fit BIGINT"],
            );
            assert_eq!(last.starts_with('{'), line.ends_with("json"), "{last}");
        }
        for (results, letters) in
            [("o.jsonl", "job.dead_letters.jsonl"), ("out/o.jsonl", "out/dead_letters.jsonl")]
        {
            assert_eq!(project.rows(results)[0]["n"], good);
            assert_eq!(project.rows(letters).len(), 3);
        }
    }
}

#[test]
fn late_records_count_and_lost_results_do_not() {
    // The first row moves the watermark once the second has confirmed it.
    let records = [(50, "1"), (1, "1"), (2, "1"), (3, "1"), (4, "1")];
    let (code, last) = ending(&project(&records), "run job.sql --as-stream");
    assert_eq!(code, 1);
    assert_mentions(&last, &["0 rejected, 3 late", "for 3: its event time is"]);
    let project = project(&[(1, "9223372036854775807"), (1, "1")]);
    for line in &WAYS_TO_RUN[..4] {
        let (code, last) = ending(&project, line);
        assert_eq!(code, 0);
        assert_mentions(&last, &["1 result rows were lost", "overflows BIGINT"]);
    }
}

#[test]
fn a_run_that_read_nothing_writes_its_files_but_replaces_no_results() {
    let project = project(&[(1, "null")]);
    assert_mentions(&ending(&project, WAYS_TO_RUN[1]).1, &["error: none of the 1 records", "`n` is missing"]);
    assert_eq!((project.read("out/o.jsonl").len(), project.rows("out/dead_letters.jsonl").len()), (0, 1));
    let report = project.write("out/o.jsonl", "earlier").fails(WAYS_TO_RUN[1]);
    assert_mentions(&report, &["still holds the results of an earlier run"]);
    assert_eq!(project.read("out/o.jsonl"), "earlier");
}

#[test]
fn the_commonest_reason_stands_out_among_any_number_of_others() {
    let kinds: [fn(usize) -> String; 5] = [
        |n| format!("`price` is \"x{n}\", which does not fit DOUBLE"),
        |n| format!("the record is not a JSON object: it starts with line{n}"),
        |n| format!("Cannot cast string 'a{n}' to value of Int32 type"),
        |n| format!("weights() panicked: `w{n}` is no weight"),
        |n| format!("the JSON is invalid: expected value at line 1 column {n}"),
    ];
    for kind in kinds {
        let mut reasons = Reasons::default();
        for n in 0..1000 {
            reasons.add(&format!("rare{n}"), 1);
            if n >= 900 {
                reasons.add(&kind(n), 1);
            }
        }
        let commonest = reasons.commonest().unwrap();
        assert_eq!((commonest.count, &commonest.example), (100, &kind(900)));
    }
}
