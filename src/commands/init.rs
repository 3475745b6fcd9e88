//! `weir init`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use include_dir::{Dir, DirEntry};

use crate::project::SHIPPED_FOLDERS;
use crate::settings;

/// Write the shipped project (settings, pipelines, UDFs and ClickHouse schema) to a folder
#[derive(clap::Args)]
pub struct Args {
    /// Created if it is missing. No file in it is overwritten
    dir: PathBuf,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut files = vec![(self.dir.join("weir.toml"), settings::SHIPPED.as_bytes())];
        SHIPPED_FOLDERS.iter().for_each(|(name, folder)| collect(folder, &self.dir.join(name), &mut files));
        if let Some((path, _)) = files
            .iter()
            .find(|(path, shipped)| path.exists() && fs::read(path).ok().as_deref() != Some(shipped))
        {
            bail!(
                "{} exists and differs from the shipped one, so nothing was written; choose another folder",
                path.display()
            );
        }
        for (path, contents) in &files {
            let written =
                path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(writeln!(
            std::io::stdout(),
            "Wrote {} files to {}. To try a backtest there:\n\n  \
             weir generate logins --output data\n  \
             weir run pipelines/login_anomalies.sql --input logins=data/logins.jsonl --output results",
            files.len(),
            self.dir.display()
        )?)
    }
}

fn collect(folder: &'static Dir, target: &Path, files: &mut Vec<(PathBuf, &'static [u8])>) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(inner) => collect(inner, target, files),
            DirEntry::File(file) => files.push((target.join(file.path()), file.contents())),
        }
    }
}
