//! Weir beside DuckDB, on seeded expressions and aggregates over every type.
//!
//! The batch twin is DataFusion too, so it shares DataFusion's faults. `DIFFERENTIAL_SEEDS=100..400`
//! makes a long run.

mod engines;
mod forms;
mod table;
mod verdict;

use std::collections::BTreeMap;

use rand::prelude::*;

use self::engines::{Answer, Question, ask_duckdb, ask_weir};
use self::forms::Expression;
use self::table::{GROUPS, ROWS};
use self::verdict::{Verdict, judge};
use crate::support::Project;

const SCALARS: usize = 260;
const AGGREGATES: usize = 48;

/// The ways in which an aggregate is computed.
#[derive(Clone, Copy, PartialEq)]
enum Way {
    Window,
    Regroup,
    Over(&'static str),
    Batch,
}

const WAYS: [Way; 8] = [
    Way::Window,
    Way::Window,
    Way::Regroup,
    Way::Over("g"),
    Way::Over("g ORDER BY id"),
    Way::Over("g ORDER BY id ROWS BETWEEN 2 PRECEDING AND CURRENT ROW"),
    Way::Regroup,
    Way::Batch,
];

#[derive(Default)]
struct Report {
    counts: BTreeMap<String, usize>,
    findings: Vec<String>,
}

impl Report {
    fn note(&mut self, verdict: Verdict) {
        *self.counts.entry(format!("{verdict:?}")).or_default() += 1;
    }

    fn find(&mut self, seed: u64, question: &Question, id: u64, answers: [&Answer; 2], input: &str) {
        let [weir, duckdb] = answers.map(|answer| match (&answer.refusal, answer.values.get(&id)) {
            (Some(refusal), _) => refusal.clone(),
            (_, Some(value)) => value.clone().unwrap_or("null".to_owned()),
            (_, None) => "fails".to_owned(),
        });
        self.findings.push(format!(
            "seed {seed}: {}\n  id {id}{input}\n  Weir: {weir}\n  DuckDB: {duckdb}",
            question.weir
        ));
    }
}

/// A value as text that both engines spell alike.
fn as_text(kind: &str, value: &str) -> String {
    match kind {
        "span" => format!("CAST(TIMESTAMP '2000-01-31 00:00:00' + ({value}) AS TEXT)"),
        "local" | "time" => format!("CAST(CAST({value} AS TIMESTAMP) AS TEXT)"),
        _ => format!("CAST({value} AS TEXT)"),
    }
}

fn scalar_question(Expression { kind, weir, duckdb, .. }: &Expression) -> Question {
    let tried = format!("TRY([{}])", as_text(kind, duckdb));
    Question {
        weir: format!("SELECT id, {} AS v FROM t", as_text(kind, weir)),
        duckdb: vec![format!(
            "SELECT id, tried[1] AS v FROM (SELECT id, {tried} AS tried FROM t) WHERE tried IS NOT NULL"
        )],
        is_batch: false,
    }
}

fn aggregate_question(
    Expression { kind, weir, duckdb, .. }: &Expression,
    way: Way,
    filter: &str,
) -> Question {
    let [weir, duckdb] = [("window, ", weir), ("", duckdb)].map(|(window, aggregate)| {
        let clauses = match way {
            Way::Over(frame) => format!("{filter} OVER (PARTITION BY {window}{frame})"),
            _ => filter.to_owned(),
        };
        as_text(kind, &aggregate.replace('@', &clauses))
    });
    let weir = match way {
        Way::Window => {
            format!(
                "SELECT tumble(INTERVAL '1 day') AS window, g AS id, {weir} AS v FROM events GROUP BY 1, 2"
            )
        }
        Way::Regroup => format!("SELECT g AS id, {weir} AS v FROM t GROUP BY window, g"),
        Way::Over(_) => format!("SELECT id, {weir} AS v FROM t"),
        // One failing group would fail the query, so only the tame ones take part.
        Way::Batch => format!("SELECT g AS id, {weir} AS v FROM events WHERE g % 2 = 0 GROUP BY g"),
    };
    let group = |g: usize| match way {
        Way::Over(_) => format!("SELECT id, {duckdb} AS v FROM t WHERE g = {g}"),
        _ => format!("SELECT g AS id, {duckdb} AS v FROM t WHERE g = {g} GROUP BY g"),
    };
    let groups = (0..GROUPS).filter(|g| way != Way::Batch || g % 2 == 0);
    Question { weir, duckdb: groups.map(group).collect(), is_batch: way == Way::Batch }
}

/// Returns, for each expression, the rows in which both engines have the same value.
fn compare_scalars(
    seed: u64,
    project: &Project,
    scalars: &[Expression],
    report: &mut Report,
) -> Vec<Vec<bool>> {
    let questions: Vec<Question> = scalars.iter().map(scalar_question).collect();
    let (weir, duckdb) =
        (ask_weir(project, &questions, 1 + seed as usize % 3), ask_duckdb(project, &questions));
    let mut agreed: Vec<Vec<bool>> = Vec::new();
    for (index, scalar) in scalars.iter().enumerate() {
        let mut rows = vec![false; ROWS];
        // Engines differ in which operands they evaluate, so a failure is compared only where it arises.
        for row in (0..ROWS).filter(|&row| scalar.operands.iter().all(|&operand| agreed[operand][row])) {
            let id = row as u64;
            let verdict = judge(scalar.kind, weir[index].values.get(&id), duckdb[index].values.get(&id));
            report.note(verdict);
            rows[row] = verdict == Verdict::SameValue;
            if verdict == Verdict::Differ {
                let operands: Vec<_> =
                    scalar.operands.iter().map(|&operand| &weir[operand].values[&id]).collect();
                report.find(
                    seed,
                    &questions[index],
                    id,
                    [&weir[index], &duckdb[index]],
                    &format!(", of {operands:?}"),
                );
                break;
            }
        }
        agreed.push(rows);
    }
    agreed
}

fn compare_aggregates(seed: u64, project: &Project, aggregates: &[Expression], report: &mut Report) {
    let way = |index: usize| WAYS[index % WAYS.len()];
    let filter = |index: usize| if index.is_multiple_of(3) { " FILTER (WHERE id % 5 > 0)" } else { "" };
    let question = |(index, aggregate)| aggregate_question(aggregate, way(index), filter(index));
    let questions: Vec<Question> = aggregates.iter().enumerate().map(question).collect();
    let (weir, duckdb) =
        (ask_weir(project, &questions, 1 + seed as usize % 3), ask_duckdb(project, &questions));
    for (index, aggregate) in aggregates.iter().enumerate() {
        let verdict =
            |id: u64| judge(aggregate.kind, weir[index].values.get(&id), duckdb[index].values.get(&id));
        // A failure costs the whole partition of an OVER, and the whole of a batch query.
        let is_lost_with_others = |id: u64| {
            let mut others = (0..ROWS as u64).filter(|other| match way(index) {
                Way::Over(_) => other % GROUPS as u64 == id % GROUPS as u64,
                way => way == Way::Batch,
            });
            !weir[index].values.contains_key(&id)
                && others.any(|other| {
                    duckdb[index].values.contains_key(&other) && verdict(other) == Verdict::BothFail
                })
        };
        for id in
            (0..ROWS as u64).filter(|id| duckdb[index].values.contains_key(id) && !is_lost_with_others(*id))
        {
            report.note(verdict(id));
            if verdict(id) == Verdict::Differ {
                report.find(seed, &questions[index], id, [&weir[index], &duckdb[index]], "");
                break;
            }
        }
    }
}

#[test]
fn expressions_and_aggregates_mean_what_they_mean_in_duckdb() {
    let seeds = std::env::var("DIFFERENTIAL_SEEDS").unwrap_or("0..3".to_owned());
    let (first, end) = seeds.split_once("..").expect("write DIFFERENTIAL_SEEDS as 100..400");
    let (project, mut report) = (Project::new(), Report::default());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let mut random = StdRng::seed_from_u64(seed);
        project.write("input.jsonl", table::rows(&mut random));
        let scalars = forms::scalars(&mut random, SCALARS);
        let agreed = compare_scalars(seed, &project, &scalars, &mut report);
        let never_fails = |scalar: usize| agreed[scalar].iter().all(|agreed| *agreed);
        compare_aggregates(
            seed,
            &project,
            &forms::aggregates(&mut random, AGGREGATES, &scalars, &never_fails),
            &mut report,
        );
    }
    println!("{:?}", report.counts);
    assert!(
        report.findings.is_empty(),
        "{} findings:\n{}",
        report.findings.len(),
        report.findings.join("\n")
    );
    let compared: usize = report.counts.values().sum();
    assert!(
        report.counts["SameValue"] > compared * 8 / 10,
        "too few values were compared: {:?}",
        report.counts
    );
}
