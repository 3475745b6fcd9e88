//! What operators remember: keyed tables and timelines, in memory and on disk, and their checkpoints.
//!
//! All of it is kept in *segments* that never change. So a checkpoint writes only the segments that
//! are new, and one that has been written leaves memory by being dropped.

mod checkpoint;
mod codec;
mod columns;
mod disk;
mod entries;
mod error;
mod key;
mod keyed;
mod segment;
mod share;
mod state;
mod table;
mod timeline;

pub use checkpoint::{Checkpoint, Checkpoints, Lease, SavedRows, Seat, Snapshot, Stamp, Succession, Vacancy};
pub use codec::{
    RowDecoder, RowEncoder, SortableDecoder, SortableEncoder, append_flag, append_integer, null_row,
};
pub use columns::{bytes_of, take_columns};
pub use disk::{Directory, Disk, Files, Presence, Scratch};
pub use entries::Entries;
pub use error::Error;
pub use key::{Key, KeyFilter, KeyGroups, KeyHasher, mix};
pub use keyed::{Bag, Derived, Draft, Id, Item, ItemParts, Keyed, Visit};
pub use share::Share;
pub use state::{Cache, SavedState, State, fit_in_memory};
pub use table::{Found, Request, Table, Update};
pub use timeline::{Size, Timeline};
