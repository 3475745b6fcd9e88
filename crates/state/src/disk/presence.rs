//! Which processes are using a folder. The system drops a lock when its process ends, however it ends.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// A Weir that wrote checkpoints up to format 3 locks a file of this very name.
const LOCK: &str = "lock";

pub struct Presence {
    folder: PathBuf,
    own: OnceLock<(PathBuf, File)>,
}

impl Presence {
    pub fn in_folder(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), own: OnceLock::new() }
    }

    /// Only the first call counts. It clears away the locks of processes that have ended.
    pub fn sign_in(&self, id: &str) -> io::Result<()> {
        if self.own.get().is_some() {
            return Ok(());
        }
        for path in self.others()?.iter().filter(|path| is_free(path) == Some(true)) {
            drop(fs::remove_file(path));
        }
        // Nobody may see it before it is locked.
        let draft = tempfile::NamedTempFile::new_in(&self.folder)?;
        draft.as_file().lock()?;
        let path = self.path_of(id);
        let file = draft.persist(&path)?;
        drop(self.own.set((path, file)));
        Ok(())
    }

    /// None if that process has left no trace here.
    pub fn has_ended(&self, id: &str) -> Option<bool> {
        is_free(&self.path_of(id))
    }

    pub fn is_alone(&self) -> bool {
        self.others().is_ok_and(|others| others.iter().all(|path| is_free(path) != Some(false)))
    }

    fn path_of(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{LOCK}-{id}"))
    }

    fn others(&self) -> io::Result<Vec<PathBuf>> {
        let mut others = Vec::new();
        for entry in fs::read_dir(&self.folder)? {
            let entry = entry?;
            let is_own = self.own.get().is_some_and(|(own, _)| *own == entry.path());
            if entry.file_name().to_string_lossy().starts_with(LOCK) && !is_own {
                others.push(entry.path());
            }
        }
        Ok(others)
    }
}

fn is_free(lock: &Path) -> Option<bool> {
    match File::open(lock) {
        Ok(file) => Some(file.try_lock_shared().is_ok()),
        Err(error) => (error.kind() != io::ErrorKind::NotFound).then_some(false),
    }
}
