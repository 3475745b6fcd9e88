//! Asks Weir and DuckDB the same questions.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;
use weir_plan::{Functions, Settings};

use super::table;
use crate::support::services::variable;
use crate::support::{Project, parse_rows, text_of};

/// What DuckDB needs to say what Weir means.
const MACROS: &str = "
    SET TimeZone = 'UTC';
    CREATE MACRO nearest(x) AS x::TEXT::DOUBLE;
    -- Where two decimals meet in over 38 digits, DuckDB drops places. This fails instead.
    CREATE MACRO exact(x) AS (x::TEXT || CASE WHEN regexp_matches(x::TEXT, '[.][0-9]{18}0*[1-9]') THEN '!' ELSE '' END)::DECIMAL(38, 18);
    CREATE MACRO millionths(x) AS (x::DECIMAL(30, 6) * 1000000)::HUGEINT;
    CREATE MACRO quotient(a, b) AS (sign(a) * sign(b) *
      ((2 * abs(millionths(a)) * 1000000000000000000 + abs(millionths(b))) // (2 * abs(millionths(b))))
    )::DECIMAL(38, 0) * 0.000000000000000001;
    CREATE MACRO remainder(a, b) AS exact(a) % exact(b);
    -- DuckDB interpolates in floats.
    CREATE MACRO point_at(sorted, place) AS (sorted[place // 1000 + 1] * (1000 - place % 1000)
      + coalesce(sorted[place // 1000 + 2], 0) * (place % 1000))::DECIMAL(38, 0) * 0.000000001;
    CREATE MACRO between_two(items, share) AS point_at(list_sort(items), (share * 1000)::BIGINT * (list_count(items) - 1));
    CREATE MACRO length_of(x) AS (((year(x) * 12 + month(x)) * 30 + day(x))::HUGEINT * 86400
      + hour(x) * 3600 + minute(x) * 60) * 1000000 + microsecond(x);
";

/// A `SELECT` of the columns `id` and `v`, in each dialect.
pub struct Question {
    pub weir: String,
    /// Several parts, each of which may fail alone.
    pub duckdb: Vec<String>,
    /// Only `weir query` can answer it.
    pub is_batch: bool,
}

/// By `id`. A row that is missing has failed.
pub type Values = BTreeMap<u64, Option<String>>;

#[derive(Default)]
pub struct Answer {
    pub values: Values,
    /// Why there are none at all.
    pub refusal: Option<String>,
}

fn add_rows(answers: &mut [Answer], rows: Vec<Value>) {
    for row in rows {
        let (question, id) = (row["q"].as_u64().unwrap() as usize, row["id"].as_u64().unwrap());
        answers[question].values.insert(id, row["v"].as_str().map(str::to_owned));
    }
}

pub fn ask_weir(project: &Project, questions: &[Question], threads: usize) -> Vec<Answer> {
    let declarations =
        table::for_weir() + "CREATE TABLE o (q BIGINT, id BIGINT, v TEXT) WITH (connector = 'stdout');\n";
    let mut answers: Vec<Answer> = questions.iter().map(|_| Answer::default()).collect();
    let mut pipeline = declarations.clone() + "INSERT INTO o SELECT 0, id, '' FROM t WHERE false;\n";
    project.write("declarations.sql", &declarations);
    for (index, question) in questions.iter().enumerate() {
        let select = format!("SELECT {index} AS q, id, v FROM ({})", question.weir);
        if question.is_batch {
            let mut query =
                project.command("query --pipeline declarations.sql --input input=input.jsonl --format json");
            let output = query.arg(select).output().unwrap();
            assert!(!text_of(&output).contains("panicked"), "{}\n{}", question.weir, text_of(&output));
            match output.status.success() {
                true => add_rows(&mut answers, parse_rows(&String::from_utf8_lossy(&output.stdout))),
                false => answers[index].refusal = Some(text_of(&output)),
            }
            continue;
        }
        // One refusal would stop the whole pipeline.
        match weir_plan::plan_query(&declarations, &select, false, &Settings::new(), &Functions::default()) {
            Ok(query) => match weir_engine::validate(&query.pipeline) {
                Ok(()) => pipeline += &format!("INSERT INTO o {select};\n"),
                Err(error) => answers[index].refusal = Some(error.to_string()),
            },
            Err(error) => answers[index].refusal = Some(format!("{error:?}")),
        }
    }
    project
        .write("job.sql", pipeline)
        .succeeds(&format!("run job.sql --input input=input.jsonl --output out --threads {threads}"));
    let rejected =
        project.rows("out/dead_letters.jsonl").into_iter().find(|letter| letter["outcome"] != "lost_result");
    assert_eq!(rejected, None);
    add_rows(&mut answers, project.rows("out/o.jsonl"));
    answers
}

pub fn ask_duckdb(project: &Project, questions: &[Question]) -> Vec<Answer> {
    let mut script = format!("{MACROS}{}\n.mode jsonlines\n.bail off\n", table::for_duckdb());
    for (index, question) in questions.iter().enumerate() {
        for part in &question.duckdb {
            script += &format!("SELECT {index} AS q, id, v FROM ({part});\n");
        }
    }
    let script = std::fs::File::open(project.write("duckdb.sql", script).path("duckdb.sql")).unwrap();
    let output =
        Command::new(variable("DUCKDB_BIN")).current_dir(project.path("")).stdin(script).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(!errors.contains("Parser Error") && !errors.contains("Catalog Error"), "{errors}");
    let mut answers: Vec<Answer> = questions.iter().map(|_| Answer::default()).collect();
    let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    add_rows(&mut answers, rows.map(Result::unwrap).collect());
    answers
}
