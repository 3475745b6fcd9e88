//! The few file operations that state needs.

use std::io::{self, Write};

pub trait Disk: Send + Sync {
    /// For messages.
    fn location(&self) -> String;

    fn list(&self) -> io::Result<Vec<String>>;

    /// The whole of a file.
    fn read(&self, name: &str) -> io::Result<Vec<u8>>;

    /// Fills `buffer` from `offset`, or fails with `UnexpectedEof`.
    fn read_at(&self, name: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()>;

    /// Creates or replaces a file, all or nothing, and durably.
    fn write(&self, name: &str, fill: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> io::Result<()>;

    fn remove(&self, name: &str) -> io::Result<()>;
}
