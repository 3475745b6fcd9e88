//! Where checkpoints are kept.

use std::fmt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use weir_connectors::bucket::{Bucket, Location};
use weir_engine::{Directory, Disk};

pub enum StateFolder {
    Local(PathBuf),
    Remote { location: Location, cache: PathBuf },
}

impl StateFolder {
    /// `folder` is a path or a URL. Both default to places in `project`.
    pub fn new(folder: Option<&Path>, cache: Option<&Path>, project: &Path) -> Result<Self> {
        let url = folder.and_then(Path::to_str).map(Location::parse).transpose();
        let default = project.join("state");
        Ok(match url.map_err(|problem| anyhow!("--state-dir: {problem}"))?.flatten() {
            Some(location) => {
                Self::Remote { location, cache: cache.map_or_else(|| default.join(".cache"), Path::to_owned) }
            }
            None if cache.is_some() => {
                bail!("--cache-dir is for a --state-dir in an object store, such as s3://bucket/weir")
            }
            None => Self::Local(folder.map_or(default, Path::to_owned)),
        })
    }

    pub fn join(&self, name: &str) -> Self {
        match self {
            Self::Local(path) => Self::Local(path.join(name)),
            Self::Remote { location, cache } => {
                Self::Remote { location: location.join(name), cache: cache.join(name) }
            }
        }
    }

    pub(crate) fn open(&self) -> Result<Box<dyn Disk>> {
        let disk = match self {
            Self::Local(path) => Directory::at(path).map(|disk| Box::new(disk) as _),
            Self::Remote { location, cache } => Bucket::open(location, cache).map(|disk| Box::new(disk) as _),
        };
        disk.with_context(|| format!("cannot use the state folder {self}"))
    }
}

impl fmt::Display for StateFolder {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(out),
            Self::Remote { location, .. } => location.fmt(out),
        }
    }
}
