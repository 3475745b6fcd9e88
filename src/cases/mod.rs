//! The tests that analysts write beside a pipeline, as Markdown tables.

mod compare;
mod execute;
mod parse;
mod records;

use anyhow::{Result, bail};
use weir_engine::DEAD_LETTERS;

pub use compare::Mismatch;
pub use parse::{Case, parse};

use crate::project::{Project, TextFile};

pub struct Verdict {
    pub mismatches: Vec<Mismatch>,
    /// What no change to the expected rows could mend.
    pub problem: Option<String>,
}

pub fn judge(project: &Project, pipeline: &TextFile, case: &Case) -> Result<Verdict> {
    let mut settings = project.settings.clone();
    for (name, value) in &case.settings {
        if !weir_plan::setting_names(&pipeline.text).contains(name) {
            bail!("the pipeline uses no setting `{name}`");
        }
        settings.assign(name, value)?;
    }
    let planned = project.plan(pipeline, &settings)?;
    let records = records::of(case, &planned)?;
    let results = execute::straight_through(&planned, &records)?;
    let mismatches =
        case.expected.iter().map(|table| compare::compare(table, &results)).collect::<Result<Vec<_>>>()?;
    let expects_dead_letters = case.expected.iter().any(|table| table.name == DEAD_LETTERS);
    let problem = match results.get(DEAD_LETTERS).and_then(|letters| letters.rows.first()).filter(|_| !expects_dead_letters) {
        Some(letter) => Some(format!("a row was set aside: {}\n{}", letter["reason"].as_str().unwrap_or_default(), letter["record"].as_str().unwrap_or_default())),
        None => compare::first_difference(&results, &execute::with_restart(&planned, &records)?)
            .map(|table| format!("`{table}` gets other rows after a restart; does a UDF depend on anything but its arguments?")),
    };
    Ok(Verdict { mismatches: mismatches.into_iter().flatten().collect(), problem })
}
