//! SQL that must be refused. See `tests/refusals/refusals.sql` for the format.

use crate::support::{Project, assert_mentions, repository};

#[test]
fn each_is_refused_with_its_place_and_reason() {
    let text = std::fs::read_to_string(repository("tests/refusals/refusals.sql")).unwrap();
    let mut cases = text.split("\n-- error: ");
    let (project, prelude) = (Project::new(), cases.next().unwrap());
    for case in cases {
        let (reason, sql) = case.split_once('\n').unwrap();
        let error = project.write("bad.sql", format!("{prelude}\n{sql}")).fails("check bad.sql");
        let line = prelude.split('\n').count()
            + sql.lines().position(|line| line.ends_with("-- here")).unwrap_or(0)
            + 1;
        assert_mentions(&error, &[reason, &format!("bad.sql:{line}:")]);
    }
}

#[test]
fn absurd_sql_is_refused_quickly_and_without_a_crash() {
    let project = Project::new();
    let refusal = |expr: String| {
        project.write("bad.sql", format!("CREATE VIEW v AS SELECT {expr}")).fails("check bad.sql")
    };
    assert_mentions(
        &refusal(format!("{}1{}", "(".repeat(5_000), ")".repeat(5_000))),
        &["nests deeper than 100"],
    );
    assert_mentions(&refusal("1+".repeat(100_000)), &["at most 20000 words"]);
    assert_mentions(&refusal(" ".repeat(2 << 20)), &["at most 1 MiB"]);
}
