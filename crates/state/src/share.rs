//! What one thread has of a job's keys, memory and disk.

use crate::disk::Files;
use crate::key::KeyGroups;

#[derive(Clone)]
pub struct Share {
    pub groups: KeyGroups,
    /// For the state of all its operators together.
    pub memory_bytes: usize,
    pub files: Files,
}

impl Share {
    /// The most state that one piece of work should lay out at once. It needs a few copies.
    pub fn working_bytes(&self) -> usize {
        (self.memory_bytes / 8).clamp(1 << 10, 256 << 20)
    }
}
