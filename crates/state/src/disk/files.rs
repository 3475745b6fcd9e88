//! The data files on a disk. One is removed when no segment and no checkpoint needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use serde::{Deserialize, Serialize};

use super::interface::Disk;
use super::scratch::Scratch;
use crate::error::{Error, Result};

/// Checkpoints up to format 2 have the second.
const SUFFIXES: [&str; 2] = [".data", ".arrows"];

/// Clones share one disk.
#[derive(Clone)]
pub struct Files {
    disk: Arc<dyn Disk>,
    is_scratch: bool,
    registry: Arc<Mutex<Registry>>,
}

#[derive(Default)]
struct Registry {
    /// Keeps this process's names apart from those of a former leader that is still writing.
    writer: String,
    /// The number in the name of the newest file.
    sequence: u64,
    known: BTreeMap<String, Weak<DataFile>>,
    /// Those that the manifest on disk may name.
    published: BTreeSet<String>,
}

/// Keeps a file from being removed.
pub(crate) struct DataFile {
    pub name: String,
    pub files: Files,
}

/// Some bytes of a data file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Extent {
    pub file: String,
    pub offset: u64,
    pub length: u64,
    pub crc32: u32,
}

/// Fills one data file.
pub(crate) struct Writer<'a> {
    pub file: &'a Arc<DataFile>,
    pub offset: u64,
    out: &'a mut dyn Write,
}

impl Writer<'_> {
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.offset += bytes.len() as u64;
        self.out.write_all(bytes).map_err(|cause| self.file.files.failed("write", cause))
    }

    pub fn write_extent(&mut self, bytes: &[u8]) -> Result<Extent> {
        let extent = Extent {
            file: self.file.name.clone(),
            offset: self.offset,
            length: bytes.len() as u64,
            crc32: crc32fast::hash(bytes),
        };
        self.write(bytes).map(|()| extent)
    }
}

impl Files {
    /// In the temporary folder.
    pub fn scratch() -> Self {
        Self { disk: Arc::new(Scratch::default()), is_scratch: true, registry: Arc::default() }
    }

    /// Takes over the data files among `names`.
    pub(crate) fn on(disk: Arc<dyn Disk>, names: &[String], writer: &str) -> Self {
        let mut registry = Registry { writer: writer.to_owned(), ..Registry::default() };
        for name in names.iter().filter(|name| Self::holds_data(name)) {
            registry.known.insert(name.clone(), Weak::new());
            registry.published.insert(name.clone());
        }
        Self { disk, is_scratch: false, registry: Arc::new(Mutex::new(registry)) }
    }

    pub(crate) fn holds_data(name: &str) -> bool {
        SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
    }

    pub(crate) fn disk(&self) -> &dyn Disk {
        self.disk.as_ref()
    }

    pub(crate) fn file(&self, name: &str) -> Arc<DataFile> {
        let mut registry = self.registry();
        let known = registry.known.entry(name.to_owned()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let file = Arc::new(DataFile { name: name.to_owned(), files: self.clone() });
            *known = Arc::downgrade(&file);
            file
        })
    }

    /// Writes a new file. What `fill` returns is on the disk for good.
    pub(crate) fn create<T: Default>(
        &self,
        kind: &str,
        mut fill: impl FnMut(&mut Writer) -> Result<T>,
    ) -> Result<T> {
        let name = {
            let mut registry = self.registry();
            registry.sequence += 1;
            format!("{kind}-{}-{}{}", registry.writer, registry.sequence, SUFFIXES[0])
        };
        let file = self.file(&name);
        let mut filled = Ok(T::default());
        let written = self.disk.write(&name, &mut |out| {
            filled = fill(&mut Writer { file: &file, offset: 0, out });
            if filled.is_ok() { Ok(()) } else { Err(io::ErrorKind::Other.into()) }
        });
        let value = filled?;
        written.map(|()| value).map_err(|cause| self.failed("write", cause))
    }

    pub(crate) fn read(&self, extent: &Extent) -> Result<Vec<u8>> {
        let file = self.file(&extent.file);
        let mut bytes = vec![0; extent.length as usize];
        file.read_at(extent.offset, &mut bytes)?;
        file.verify(&bytes, extent.crc32).map(|()| bytes)
    }

    /// Runs `write_manifest`, which names these files. If it fails, either manifest may be the one on disk.
    pub(crate) fn publish(
        &self,
        names: BTreeSet<String>,
        write_manifest: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.registry().published.extend(names.iter().cloned());
        write_manifest()?;
        self.registry().published = names;
        Ok(())
    }

    pub fn remove_unused(&self) -> Result<()> {
        let unused: Vec<String> = {
            let Registry { known, published, .. } = &mut *self.registry();
            let unused =
                known.extract_if(.., |name, file| file.strong_count() == 0 && !published.contains(name));
            unused.map(|(name, _)| name).collect()
        };
        unused.iter().try_for_each(|name| self.remove(name))
    }

    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        match self.disk.remove(name) {
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(self.failed("write", cause)),
            _ => Ok(()),
        }
    }

    pub fn damaged(&self, cause: String) -> Error {
        Error::Damaged { location: self.disk.location(), cause }
    }

    pub(crate) fn failed(&self, action: &'static str, cause: io::Error) -> Error {
        let location = self.disk.location();
        if self.is_scratch {
            Error::Scratch { location, cause }
        } else {
            Error::on_disk(action, location, cause)
        }
    }

    fn registry(&self) -> MutexGuard<'_, Registry> {
        self.registry.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl DataFile {
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.files.disk.read_at(&self.name, offset, buffer).map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => self.damaged("is missing"),
            io::ErrorKind::UnexpectedEof => self.damaged("is cut short"),
            _ => self.files.failed("read", cause),
        })
    }

    pub fn verify(&self, bytes: &[u8], crc32: u32) -> Result<()> {
        if crc32fast::hash(bytes) == crc32 {
            Ok(())
        } else {
            Err(self.damaged("does not match its checksum"))
        }
    }

    pub fn damaged(&self, problem: &str) -> Error {
        let cause = format!("{} {problem}", self.name);
        if self.files.disk.drop_copy(&self.name) {
            Error::Unreachable { location: self.files.disk.location(), cause: format!("the copy of {cause}") }
        } else {
            self.files.damaged(cause)
        }
    }
}
