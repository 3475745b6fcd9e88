//! State that is kept for each key: a few sorted bags of items.
//!
//! What happens to the bags is written to a table as a journal. Keys that are in use are also held
//! in memory, and any other is read from its journal when it is next needed.

mod bag;
mod item;
mod store;
mod visit;

pub use bag::Bag;
pub use item::{Item, ItemParts};
pub use store::{Draft, Id, Keyed};
pub use visit::{Derived, Visit};
