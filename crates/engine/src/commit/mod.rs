//! How results leave a job, and how it is saved so that they leave once.
//!
//! 1. The *saver* writes a checkpoint: the state, and each sink's new rows in its queue in the outbox.
//! 2. Rows are sealed into *parcels*. A parcel has a stamp, and its rows never change.
//! 3. The *clerk* announces the parcels in the ledger, with the points in the input where they end.
//! 4. Each sink's *courier* delivers announced parcels, in order and at its own pace.
//!
//! So whatever a sink may have had is in the checkpoint, and can be worked out again from the ledger.
//! After a crash or a rebuild it is offered under the same stamp, and the sink skips what it has.

mod clerk;
mod commits;
mod courier;
mod crew;
mod dated;
mod desk;
mod early;
mod entry;
mod kept;
mod landmarks;
mod mirror_courier;
mod offset_clerk;
mod outbox;
mod outputs;
mod progress;
mod saver;
mod trail;

pub(crate) use clerk::SERVICE as LEDGER_SERVICE;
pub(crate) use commits::{Commits, Services};
pub(crate) use dated::Dated;
pub(crate) use desk::Commit;
pub(crate) use entry::{Entry, Head};
pub(crate) use landmarks::Landmarks;
pub(crate) use outbox::{Load, Outbox, Parcel, Queue};
pub(crate) use outputs::{MAX_UNSAVED_BYTES, Outputs, Route, SinkBatch};
pub(crate) use progress::{FormerProgress, Progress, StageProgress};
pub(crate) use trail::{Offsets, Point, Trail, offsets_of};
