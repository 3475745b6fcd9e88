//! `weir test`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use weir_project::{Project, TextFile};
use weir_tools::cases::{self, Case};

use crate::arguments::Overrides;

/// Run the tests that lie beside pipelines and checks, as NAME.test.md; needs no service
///
/// Each test of a pipeline runs twice: straight through, and with a restart from a checkpoint in the middle.
#[derive(clap::Args)]
pub struct Args {
    /// Pipelines, checks, or their test files [default: those in the project's pipelines/ and checks/]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,

    /// Replace the expected rows with what the pipeline gives
    #[arg(long)]
    rewrite: bool,

    /// Run only the tests whose title contains TEXT
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,

    #[command(flatten)]
    overrides: Overrides,
}

#[derive(Default)]
struct Tally {
    passed: usize,
    rewritten: usize,
    failed: usize,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut paths: Vec<PathBuf> = self.files.iter().map(|path| cases::pipeline_of(path)).collect();
        paths.dedup();
        let project = self.overrides.open(&paths)?;
        if project.root.is_none() && paths.is_empty() {
            bail!(
                "there is no weir.toml here or above; name a pipeline, or start a project with `weir init`"
            );
        }
        let mut tally = Tally::default();
        for file in project.files.iter().chain(&project.checks) {
            let tests = cases::tests_of(&file.path);
            if tests.exists() || !paths.is_empty() {
                self.run_file(&project, file, &tests, &mut tally)?;
            } else {
                writeln!(std::io::stdout(), "{} has no tests", file.path.display())?;
            }
        }
        let Tally { passed, rewritten, failed } = tally;
        match (failed, passed + rewritten) {
            (0, 0) => bail!("no test was run; a test starts with a line like `## what it shows`"),
            (0, _) => Ok(writeln!(
                std::io::stdout(),
                "\n{passed} passed{}",
                if self.rewrite { format!(", {rewritten} rewritten") } else { String::new() }
            )?),
            _ => bail!(
                "{failed} failed, {passed} passed. If the new rows are right, `weir test --rewrite` records them"
            ),
        }
    }

    fn run_file(&self, project: &Project, pipeline: &TextFile, path: &Path, tally: &mut Tally) -> Result<()> {
        let mut out = std::io::stdout();
        let file = TextFile::read(path)?;
        let cases = cases::parse(&file)?;
        writeln!(out, "{}", path.display())?;
        let mut corrections = Vec::new();
        let is_chosen = |case: &&Case| {
            self.only.as_ref().is_none_or(|text| case.title.to_lowercase().contains(&text.to_lowercase()))
        };
        for case in cases.iter().filter(is_chosen) {
            let place = format!("{}:{}", path.display(), case.line + 1);
            let verdict =
                cases::judge(project, pipeline, case).with_context(|| format!("{place}: {}", case.title))?;
            let (word, count) = match (verdict.mismatches.is_empty(), &verdict.problem) {
                (true, None) => ("ok       ", &mut tally.passed),
                (false, None) if self.rewrite => ("rewritten", &mut tally.rewritten),
                _ => ("FAILED   ", &mut tally.failed),
            };
            *count += 1;
            writeln!(out, "  {word} {}", case.title)?;
            for report in
                verdict.problem.iter().chain(verdict.mismatches.iter().map(|mismatch| &mismatch.report))
            {
                writeln!(out, "\n    {place}: {}\n", report.replace('\n', "\n    "))?;
            }
            if self.rewrite && verdict.problem.is_none() {
                corrections.extend(verdict.mismatches);
            }
        }
        cases::rewrite(&file, corrections)
    }
}
