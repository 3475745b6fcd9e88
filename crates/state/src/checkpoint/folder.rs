//! The leader's hold on a folder: each manifest that it writes also renews its lease.

use std::io;
use std::time::Duration;

use serde::Serialize;

use super::lease::{Lease, Moment};
use super::manifest::{self, FORMAT, Manifest};
use super::rows::SavedRows;
use super::saved::Checkpoint;
use super::snapshot::Snapshot;
use super::stamp::Stamp;
use crate::error::{Error, Result};

pub struct Checkpoints {
    pub(super) latest: Checkpoint,
    /// Of the last manifest on the disk.
    pub(super) number: u64,
    pub(super) id: String,
    pub(super) lease: Lease,
}

impl Checkpoints {
    /// How long a leader may go on after it began to write a manifest.
    pub const LEASE: Duration = Duration::from_secs(4);
    /// Just over the usual time between checkpoints, which then need no others between them.
    pub const RENEWAL: Duration = Duration::from_millis(1200);

    /// Names this process, for as long as it leads.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// With what has been set since it was published.
    pub fn latest(&self) -> &Checkpoint {
        &self.latest
    }

    /// The snapshot must be stored, and must be kept until it has been published.
    pub fn set_state(&mut self, snapshot: &Snapshot) -> Result<()> {
        let Checkpoint { manifest, files } = &mut self.latest;
        let progress = snapshot.progress.as_ref();
        manifest.progress =
            progress.map_err(|error| files.failed("write", io::Error::other(error.to_string())))?.clone();
        manifest.state_format = FORMAT;
        manifest.states = snapshot.saved_states();
        manifest.chunks = None;
        Ok(())
    }

    /// `rows` are all that `deliveries` name.
    pub fn set_deliveries<'a>(
        &mut self,
        stamp: &Stamp,
        deliveries: &impl Serialize,
        rows: impl Iterator<Item = &'a SavedRows>,
    ) -> Result<()> {
        let Checkpoint { manifest, files } = &mut self.latest;
        manifest.deliveries =
            serde_json::to_value(deliveries).map_err(|error| files.failed("write", error.into()))?;
        manifest.stamp = stamp.clone();
        manifest.row_files = rows.map(SavedRows::file).cloned().collect();
        manifest.outbox.clear();
        Ok(())
    }

    /// Fails with [`Error::Superseded`] if another process has taken over.
    pub fn publish(&mut self) -> Result<()> {
        let began = Moment::now();
        self.latest.files.clone().publish(self.latest.manifest.files(), || self.write_manifest())?;
        self.lease.renew(began);
        Ok(())
    }

    /// Publishes a last time, so that a standby need not wait for the lease to lapse.
    pub fn release(&mut self) -> Result<()> {
        self.lease.give_up();
        self.latest.manifest.leader = None;
        self.publish()?;
        self.latest.files.remove_unused()
    }

    /// Releases a state that is damaged, and leaves none.
    pub fn discard(&mut self) -> Result<()> {
        let deliveries = std::mem::take(&mut self.latest.manifest.deliveries);
        self.latest.manifest = Manifest { deliveries, ..Manifest::empty(self.latest.stamp().clone()) };
        self.release()
    }

    /// Whether a later manifest than its own is known to be there.
    pub fn is_superseded(&self) -> bool {
        let names = self.latest.files.disk().list().unwrap_or_default();
        manifest::numbers(&names).last().is_some_and(|&last| last > self.number)
    }

    fn write_manifest(&mut self) -> Result<()> {
        let Checkpoint { manifest, files } = &self.latest;
        let superseded = || Error::Superseded { location: files.disk().location() };
        let text = manifest.encode().map_err(|error| files.failed("write", error.into()))?;
        match files.disk().create(&manifest::name_of(self.number + 1), text.as_bytes()) {
            Ok(()) => self.number += 1,
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => return Err(superseded()),
            Err(cause) => return Err(files.failed("write", cause)),
        }
        // The name may have been free only because a successor has long since removed its own.
        let names = files.disk().list().map_err(|cause| files.failed("list", cause))?;
        let numbers = manifest::numbers(&names);
        if numbers.last().is_some_and(|&last| last > self.number) {
            return Err(superseded());
        }
        numbers.range(..self.number).try_for_each(|&older| files.remove(&manifest::name_of(older)))?;
        self.latest.require_files(&names)
    }
}
