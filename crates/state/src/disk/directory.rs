//! A folder on a local disk.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::interface::Disk;

const DRAFT: &str = "draft";
/// Few, since a process often may have only 1,024 in all.
const MAX_OPEN_FILES: usize = 32;
pub(super) const WRITE_BUFFER_BYTES: usize = 256 << 10;

/// No other process may use it at the same time.
pub struct Directory {
    path: PathBuf,
    open: Mutex<HashMap<String, Arc<File>>>,
    _lock: File,
}

impl Directory {
    pub fn lock(path: &Path) -> io::Result<Self> {
        // State holds users' ids and addresses.
        fs::DirBuilder::new().mode(0o700).recursive(true).create(path)?;
        let lock = File::create(path.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::new(io::ErrorKind::ResourceBusy, "another process is running this pipeline on it")
            }
            TryLockError::Error(error) => error,
        })?;
        let directory = Self { path: path.to_owned(), open: Mutex::default(), _lock: lock };
        for name in directory.list()? {
            if name.ends_with(DRAFT) {
                directory.remove(&name)?;
            }
        }
        Ok(directory)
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
        let draft = self.path.join(format!("{name}.{DRAFT}"));
        let written = File::create(&draft).and_then(|file| {
            let mut buffered = BufWriter::with_capacity(WRITE_BUFFER_BYTES, &file);
            fill(&mut buffered)?;
            buffered.flush()?;
            file.sync_all()?;
            fs::rename(&draft, self.path.join(name))?;
            File::open(&self.path)?.sync_all()
        });
        // On a full disk, half a file only makes it fuller.
        written.inspect_err(|_| drop(fs::remove_file(&draft)))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.open_files().remove(name);
        fs::remove_file(self.path.join(name))
    }
}
