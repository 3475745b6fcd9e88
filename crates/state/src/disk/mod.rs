//! Where state goes that is saved, or does not fit in memory.

mod directory;
mod files;
mod interface;
mod scratch;

pub use directory::Directory;
pub use files::Files;
pub(crate) use files::{DataFile, Extent, Writer};
pub use interface::Disk;
pub use scratch::Scratch;
