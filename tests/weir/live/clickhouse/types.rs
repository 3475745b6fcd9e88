//! A value is stored as it is, or its row is set aside. The cases are in types.txt.

use rand::prelude::*;

use super::{MERGE_TREE, RUN, column, id_of};
use crate::support::assert_mentions;
use crate::support::services::Installation;

struct Case {
    source: String,
    expression: String,
    stored_as: String,
    samples: Vec<Sample>,
}

struct Sample {
    json: String,
    /// What ClickHouse shows, or part of the reason.
    outcome: Result<String, String>,
}

impl Case {
    fn parse(text: &str) -> Self {
        let mut lines = text.lines();
        let head = Vec::from_iter(lines.next().unwrap().split('|').map(|part| part.trim().to_owned()));
        let samples = lines.map(|line| match (line.split_once(" => "), line.split_once(" !! ")) {
            (Some((json, shown)), _) => Sample { json: json.to_owned(), outcome: Ok(shown.to_owned()) },
            (_, Some((json, reason))) => Sample { json: json.to_owned(), outcome: Err(reason.to_owned()) },
            _ => panic!("{line} has no outcome"),
        });
        let [source, expression, stored_as] = head.try_into().unwrap();
        Self { source, expression, stored_as, samples: samples.collect() }
    }

    fn statements(&self, number: usize) -> String {
        let expression = if self.expression.is_empty() { "v" } else { &self.expression };
        // A sink that lists no columns would take a JSON column for text.
        let columns = if self.source == "JSON" { "(id BIGINT, v JSON)" } else { "" };
        format!(
            "CREATE TABLE t{number} {columns} WITH (connector = 'clickhouse', url = '${{clickhouse_url}}', table = 't{number}');
             INSERT INTO t{number} SELECT id, {expression} AS v FROM (SELECT id, v{number} AS v FROM events WHERE number = {number});"
        )
    }
}

/// Runs one pipeline with a sink for each case.
fn assert_outcomes(cases: &[Case]) {
    let (mut columns, mut statements, mut tables, mut events) =
        (String::new(), String::new(), String::new(), Vec::new());
    for (number, case) in cases.iter().enumerate() {
        columns += &format!(", v{number} {}", case.source);
        statements += &case.statements(number);
        tables += &format!("CREATE TABLE t{number} (id Int64, v {}) {MERGE_TREE};", case.stored_as);
        for (id, Sample { json, .. }) in case.samples.iter().enumerate() {
            events.push((0, format!(r#"{{"number": {number}, "id": {id}, "v{number}": {json}}}"#)));
        }
    }
    let source = format!(
        "CREATE TABLE events (number INT, id BIGINT{columns}) WITH (
           connector = 'kafka', bootstrap_servers = '${{kafka_brokers}}', topic = 'events', format = 'json');"
    );
    let weir = Installation::new();
    std::fs::remove_dir_all(weir.path("sql")).unwrap();
    weir.write("job.sql", source + &statements).write("sql/1.sql", tables).succeeds("migrate job.sql");
    weir.produce("events", events);
    weir.succeeds(RUN);

    let letters = weir.consume("dead_letters");
    for (number, case) in cases.iter().enumerate() {
        let (table, context) = (format!("t{number}"), format!("{} as {}", case.source, case.stored_as));
        let shown = Vec::from_iter(case.samples.iter().filter_map(|sample| sample.outcome.clone().ok()));
        let letters = Vec::from_iter(letters.iter().filter(|letter| letter["table"] == table));
        assert_eq!(column(&weir, &table, "v"), shown, "{context}: {letters:?}");
        assert_eq!(letters.len() + shown.len(), case.samples.len(), "{context}");
        for letter in letters {
            let reason = case.samples[id_of(letter) as usize].outcome.as_ref().unwrap_err();
            assert_mentions(letter["reason"].as_str().unwrap(), &[reason]);
        }
    }
}

#[test]
fn each_type_takes_its_values_and_no_others() {
    assert_outcomes(&Vec::from_iter(include_str!("types.txt").split("\n\n").skip(1).map(Case::parse)));
}

#[test]
fn random_amounts_keep_every_cent() {
    let mut random = StdRng::seed_from_u64(11);
    let mut amount = || {
        let digits = random.random_range(1..=11);
        let whole = random.random_range(0..10_i64.pow(digits));
        let sign = ["", "-"][random.random_range(0..2)];
        let cents = format!("{sign}{whole}.{}{}", random.random_range(0..=9), random.random_range(1..=9));
        match random.random_range(0..4) {
            0 => Sample {
                json: format!("{cents}{}", random.random_range(1..=9)),
                outcome: Err("would be lost".to_owned()),
            },
            _ if whole >= 10_i64.pow(10) => Sample { json: cents, outcome: Err("out of range".to_owned()) },
            _ => Sample { json: cents.clone(), outcome: Ok(cents) },
        }
    };
    assert_outcomes(&["DOUBLE", "DECIMAL(20, 3)"].map(|source| Case {
        source: source.to_owned(),
        expression: String::new(),
        stored_as: "Decimal(12, 2)".to_owned(),
        samples: (0..2000).map(|_| amount()).collect(),
    }));
}
