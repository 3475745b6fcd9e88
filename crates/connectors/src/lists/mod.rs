//! Allow and deny lists.
//!
//! ClickHouse has every edit, and Redis the latest edit of each entry. Each process that needs the lists
//! keeps a copy. The latest edit of an entry wins, so edits may reach any of these twice and in any order.

mod declared;
mod edit;
mod entries;
mod file;
mod follow;
mod function;
mod history;
mod shared;

pub use declared::List;
pub use edit::{Action, Change, Edit};
pub use entries::{Lists, MAX_ENTRIES, NEVER_MS};
pub use file::{STAND_IN, changes_in, load, stand_in_table};
pub use follow::{ListServices, follow};
pub use function::listed;
pub use history::{EDITS_TABLE, History, LATEST_EDITS};
pub use shared::{COPY_LASTS, SharedLists};
