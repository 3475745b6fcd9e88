//! The few file operations that state needs.

use std::collections::BTreeSet;
use std::io::{self, Write};

/// Several processes may use one at the same time. One that is out of reach for now fails with `NotConnected`.
pub trait Disk: Send + Sync {
    /// For messages.
    fn location(&self) -> String;

    fn list(&self) -> io::Result<Vec<String>>;

    /// The whole of a file that [`Self::create`] made.
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;

    /// Fills `buffer` from `offset`, or fails with `UnexpectedEof`.
    fn read_at(&self, name: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Makes a file under a name that nobody else uses, all or nothing, and durably.
    fn write(&self, name: &str, fill: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> io::Result<()>;

    /// Like [`Self::write`], but of several who try one name, all but one fail with `AlreadyExists`.
    fn create(&self, name: &str, bytes: &[u8]) -> io::Result<()>;

    fn remove(&self, name: &str) -> io::Result<()>;

    /// Shows others that the process `id` lives, for as long as this is not dropped.
    fn sign_in(&self, _id: &str) -> io::Result<()> {
        Ok(())
    }

    /// Whether the process `id` is known to have ended, or without an id, all others.
    fn has_ended(&self, _id: Option<&str>) -> bool {
        true
    }

    /// Makes these files quick to read. Others will not be read.
    fn warm(&self, _names: &BTreeSet<String>) -> io::Result<()> {
        Ok(())
    }

    /// Drops a copy of a file that has turned out damaged. Returns whether the original may be intact.
    fn drop_copy(&self, _name: &str) -> bool {
        false
    }
}
