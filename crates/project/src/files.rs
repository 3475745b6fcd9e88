//! The text files of a project.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use weir_plan::PlanError;

#[derive(Clone)]
pub struct TextFile {
    pub path: PathBuf,
    pub text: String,
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path: path.to_owned(), text: text.trim_start_matches('\u{feff}').to_owned() })
    }

    /// Names a pipeline or a check, and its state.
    pub fn stem(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub fn explain(&self, error: &PlanError) -> anyhow::Error {
        anyhow!(error.render(&self.path.display().to_string(), &self.text))
    }
}

/// The files directly in a folder. A missing folder has none.
pub fn read_folder(folder: &Path, extension: &str) -> Result<Vec<TextFile>> {
    let mut files = Vec::new();
    if !folder.is_dir() {
        return Ok(files);
    }
    for entry in fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))? {
        let entry = entry?;
        // Editors and macOS leave hidden files with the same extension.
        let is_hidden = entry.file_name().to_string_lossy().starts_with('.');
        if has_extension(&entry.path(), extension) && !is_hidden {
            files.push(TextFile::read(&entry.path())?);
        }
    }
    Ok(files)
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}
