//! Where state goes that is saved, or does not fit in memory.

mod directory;
mod files;
mod interface;
mod presence;
mod scratch;

pub(crate) use directory::DRAFT;
pub use directory::Directory;
pub use files::Files;
pub(crate) use files::{DataFile, Extent, Writer};
pub use interface::Disk;
pub use presence::Presence;
pub use scratch::Scratch;
