//! A local folder for the copies of one state's files.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use weir_engine::Directory;

/// Only one process uses it, and the next one finds it filled.
pub(super) struct Cache {
    pub files: Directory,
    _lock: File,
}

impl Cache {
    /// Takes the first of the numbered folders in `root` that is free.
    pub fn claim(root: &Path) -> io::Result<Self> {
        let mut number = 0;
        loop {
            let files = Directory::at(&root.join(number.to_string()))?;
            let lock = File::open(files.path())?;
            match lock.try_lock() {
                Ok(()) => return Ok(Self { files, _lock: lock }),
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }
}
