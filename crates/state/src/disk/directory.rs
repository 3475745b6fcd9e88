//! A folder on a local disk.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::interface::Disk;
use super::presence::Presence;

/// Ends the name of a file that is being written.
pub(crate) const DRAFT: &str = ".draft";
/// Few, since a process often may have only 1,024 in all.
const MAX_OPEN_FILES: usize = 32;
pub(super) const WRITE_BUFFER_BYTES: usize = 256 << 10;

pub struct Directory {
    path: PathBuf,
    open: Mutex<HashMap<String, Arc<File>>>,
    presence: Presence,
}

impl Directory {
    /// Makes the folder if there is none.
    pub fn at(path: &Path) -> io::Result<Self> {
        // State holds users' ids and addresses.
        fs::DirBuilder::new().mode(0o700).recursive(true).create(path)?;
        Ok(Self { path: path.to_owned(), open: Mutex::default(), presence: Presence::in_folder(path) })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn open_files(&self) -> MutexGuard<'_, HashMap<String, Arc<File>>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn open(&self, name: &str) -> io::Result<Arc<File>> {
        let mut open = self.open_files();
        if let Some(file) = open.get(name) {
            return Ok(Arc::clone(file));
        }
        if open.len() >= MAX_OPEN_FILES {
            open.clear();
        }
        let file = Arc::new(File::open(self.path.join(name))?);
        open.insert(name.to_owned(), Arc::clone(&file));
        Ok(file)
    }
}

impl Disk for Directory {
    fn location(&self) -> String {
        self.path.display().to_string()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        fs::read(self.path.join(name))
    }

    fn read_at(&self, name: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.open(name)?.read_exact_at(buffer, offset)
    }

    fn write(&self, name: &str, fill: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let draft = tempfile::Builder::new().suffix(DRAFT).tempfile_in(&self.path)?;
        let mut buffered = BufWriter::with_capacity(WRITE_BUFFER_BYTES, draft.as_file());
        fill(&mut buffered)?;
        buffered.into_inner()?.sync_all()?;
        draft.persist_noclobber(self.path.join(name))?;
        File::open(&self.path)?.sync_all()
    }

    fn create(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.write(name, &mut |file| file.write_all(bytes))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.open_files().remove(name);
        fs::remove_file(self.path.join(name))
    }

    fn sign_in(&self, id: &str) -> io::Result<()> {
        self.presence.sign_in(id)
    }

    fn has_ended(&self, id: Option<&str>) -> bool {
        id.map_or_else(|| self.presence.is_alone(), |id| self.presence.has_ended(id) != Some(false))
    }
}
