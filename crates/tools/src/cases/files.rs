//! The test file that lies beside a pipeline.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use weir_project::TextFile;

use super::compare::Mismatch;

const SUFFIX: &str = "test.md";

pub fn tests_of(pipeline: &Path) -> PathBuf {
    pipeline.with_extension(SUFFIX)
}

/// `path` names a pipeline or its tests.
pub fn pipeline_of(path: &Path) -> PathBuf {
    match path.to_str().and_then(|path| path.strip_suffix(SUFFIX)) {
        Some(stem) => format!("{stem}sql").into(),
        None => path.to_owned(),
    }
}

/// Replaces the expected rows with those found. `mismatches` are in the order of the file.
pub fn rewrite(file: &TextFile, mismatches: Vec<Mismatch>) -> Result<()> {
    if mismatches.is_empty() {
        return Ok(());
    }
    let mut lines: Vec<String> = file.text.lines().map(str::to_owned).collect();
    // From the end, so that the line numbers of the others hold.
    for mismatch in mismatches.into_iter().rev() {
        lines.splice(mismatch.lines, mismatch.replacement);
    }
    std::fs::write(&file.path, lines.join("\n") + "\n")
        .with_context(|| format!("cannot write {}", file.path.display()))
}
