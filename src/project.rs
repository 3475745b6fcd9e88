//! A project: `weir.toml` with `pipelines/`, `udfs/` and `sql/` beside it. Weir ships one.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use include_dir::{Dir, include_dir};
use weir_connectors::{Installation, Tables};
use weir_plan::{Pipeline, PlanError, setting_names};
use weir_udf::UdfFile;

use crate::settings::{self, Overrides, Settings};
use crate::udfs::{self, Udf};

pub static SHIPPED_FOLDERS: [(&str, Dir); 3] = [
    ("pipelines", include_dir!("$CARGO_MANIFEST_DIR/pipelines")),
    ("udfs", include_dir!("$CARGO_MANIFEST_DIR/udfs")),
    ("sql", include_dir!("$CARGO_MANIFEST_DIR/sql")),
];

const DEFAULT_JOBS: [&str; 4] = ["hot_keys", "login_anomalies", "risk_checks", "index_prices"];

pub struct Project {
    /// None for the shipped project.
    pub root: Option<PathBuf>,
    pub settings: Settings,
    /// The pipelines that the command is about.
    pub files: Vec<TextFile>,
}

#[derive(Clone)]
pub struct TextFile {
    pub path: PathBuf,
    pub text: String,
}

/// A pipeline that is ready to run.
pub struct Planned {
    pub name: String,
    pub file: TextFile,
    pub pipeline: Pipeline,
    pub tables: Tables,
    pub udfs: Vec<Udf>,
}

impl Project {
    /// The project around the first of `paths`, else around the current folder, else the shipped
    /// one. Without `paths`, the command is about all of its pipelines.
    pub fn open(paths: &[PathBuf], overrides: &Overrides) -> Result<Self> {
        let files = paths.iter().map(|path| TextFile::read(path)).collect::<Result<Vec<_>>>()?;
        let here = std::env::current_dir().context("cannot find the current folder")?;
        let root_of = |path: &Path| {
            here.join(path).ancestors().find(|folder| folder.join("weir.toml").is_file()).map(Path::to_owned)
        };
        let root = paths.first().and_then(|path| root_of(path)).or_else(|| root_of(&here));
        let canonical = |root: &PathBuf| root.canonicalize().ok();
        if let Some(stranger) = paths.iter().find(|path| {
            root_of(path).is_some_and(|own| canonical(&own) != root.as_ref().and_then(canonical))
        }) {
            bail!("{} has a weir.toml of its own; run one project at a time", stranger.display());
        }
        let root = root.map(|root| root.strip_prefix(&here).map_or(root.clone(), Path::to_owned));
        Self::at(root, files, overrides)
    }

    /// The shipped project, and of its pipelines the default four.
    pub fn shipped(overrides: &Overrides) -> Result<Self> {
        let mut project = Self::at(None, Vec::new(), overrides)?;
        project
            .files
            .retain(|file| DEFAULT_JOBS.iter().any(|job| file.path.file_stem() == Some(job.as_ref())));
        Ok(project)
    }

    fn at(root: Option<PathBuf>, files: Vec<TextFile>, overrides: &Overrides) -> Result<Self> {
        let toml = match &root {
            Some(root) => TextFile::read(&root.join("weir.toml"))?.text,
            None => settings::SHIPPED.to_owned(),
        };
        let files = if files.is_empty() { folder(root.as_deref(), "pipelines", "sql")? } else { files };
        let used = files.iter().flat_map(|file| setting_names(&file.text)).collect();
        Ok(Self { settings: Settings::resolve(&toml, overrides, &used)?, root, files })
    }

    pub fn folder(&self, name: &str, extension: &str) -> Result<Vec<TextFile>> {
        folder(self.root.as_deref(), name, extension)
    }

    pub fn plan_all(&self) -> Result<Vec<Planned>> {
        let planned =
            self.files.iter().map(|file| self.plan(file, &self.settings)).collect::<Result<Vec<_>>>()?;
        for (index, later) in planned.iter().enumerate() {
            if planned[..index].iter().any(|earlier| earlier.name == later.name) {
                bail!(
                    "two pipelines are called `{}`; the file's name names its state, so rename one",
                    later.name
                );
            }
        }
        Ok(planned)
    }

    /// The functions that `sql` may call.
    pub fn udfs(&self, sql: &str) -> Result<Vec<Udf>> {
        let own =
            self.folder("udfs", "rs")?.into_iter().map(|file| UdfFile { path: file.path, source: file.text });
        udfs::available(sql, &own.collect::<Vec<_>>())
    }

    pub fn plan(&self, file: &TextFile, settings: &Settings) -> Result<Planned> {
        let (udfs, installation) = (self.udfs(&file.text)?, file.installation(settings)?);
        let name = file.path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let pipeline = weir_plan::plan(&file.text, &settings.0, &udfs::functions(&udfs))
            .map_err(|error| file.explain(&error))?;
        let tables = Tables::read(&name, &pipeline, &installation).map_err(|error| file.explain(&error))?;
        weir_engine::validate(&pipeline).map_err(|error| file.explain(&error))?;
        Ok(Planned { name, file: file.clone(), pipeline, tables, udfs })
    }
}

impl TextFile {
    pub fn read(path: &Path) -> Result<Self> {
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self { path: path.to_owned(), text: text.trim_start_matches('\u{feff}').to_owned() })
    }

    pub fn installation(&self, settings: &Settings) -> Result<Installation> {
        Ok(Installation {
            sql_writes_prefix: self.text.contains("${topic_prefix}"),
            ..settings.installation()?
        })
    }

    pub fn explain(&self, error: &PlanError) -> anyhow::Error {
        anyhow!(error.render(&self.path.display().to_string(), &self.text))
    }
}

/// The files directly in one of a project's folders, by name. A missing folder has none.
fn folder(root: Option<&Path>, name: &str, extension: &str) -> Result<Vec<TextFile>> {
    let is_wanted = |path: &Path| path.extension().is_some_and(|found| found == extension);
    let mut files = Vec::new();
    match root.map(|root| root.join(name)) {
        None => {
            let shipped = SHIPPED_FOLDERS
                .iter()
                .filter(|(folder, _)| *folder == name)
                .flat_map(|(_, folder)| folder.files());
            files.extend(shipped.filter(|file| is_wanted(file.path())).map(|file| TextFile {
                path: Path::new(name).join(file.path()),
                text: String::from_utf8_lossy(file.contents()).into_owned(),
            }));
        }
        Some(folder) if folder.is_dir() => {
            for entry in fs::read_dir(&folder).with_context(|| format!("cannot list {}", folder.display()))? {
                let entry = entry?;
                // Editors and macOS leave hidden files with the same extension.
                if is_wanted(&entry.path()) && !entry.file_name().to_string_lossy().starts_with('.') {
                    files.push(TextFile::read(&entry.path())?);
                }
            }
        }
        Some(_) => {}
    }
    files.sort_by(|left, right| left.path.cmp(&right.path));
    Ok(files)
}
