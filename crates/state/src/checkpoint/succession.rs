//! Watches a folder until it has no leader, and takes it over.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::folder::Checkpoints;
use super::lease::Lease;
use super::manifest::{self, Manifest};
use super::saved::Checkpoint;
use super::stamp::{Stamp, random_id};
use crate::disk::{DRAFT, Disk, Files};
use crate::error::{Error, Result};

/// A leader that has written nothing for this long has let its lease lapse, with time to spare.
const SILENCE: Duration = Duration::from_secs(5);

pub struct Succession {
    disk: Arc<dyn Disk>,
    id: String,
    /// The number of the last manifest, and since when it has been that.
    seen: Option<(u64, Instant)>,
    has_seen_writes: bool,
}

pub enum Seat {
    Taken {
        /// Otherwise it may have died a moment ago.
        is_known_to_live: bool,
        /// The leader's, if it could be read.
        checkpoint: Option<Checkpoint>,
    },
    Vacant(Vacancy),
}

pub struct Vacancy {
    /// None in a new folder.
    pub found: Result<Option<Checkpoint>>,
    number: u64,
    names: Vec<String>,
    files: Files,
}

impl Vacancy {
    /// Of all files in the folder.
    pub fn names(&self) -> &[String] {
        &self.names
    }
}

impl Succession {
    pub fn new(disk: Box<dyn Disk>) -> Self {
        Self { disk: disk.into(), id: random_id(), seen: None, has_seen_writes: false }
    }

    pub fn location(&self) -> String {
        self.disk.location()
    }

    /// Also has the disk fetch the files of the last checkpoint.
    pub fn look(&mut self) -> Result<Seat> {
        let names =
            self.disk.list().map_err(|cause| match Error::on_disk("list", self.location(), cause) {
                // The next start makes the folder again. However often a standby sees that, its disk is not bad.
                Error::Damaged { location, cause } => Error::Unreachable { location, cause },
                other => other,
            })?;
        let files = Files::on(Arc::clone(&self.disk), &names, &self.id);
        let Some(&number) = manifest::numbers(&names).last() else {
            let has_data = names.iter().any(|name| Files::holds_data(name));
            let found =
                if has_data { Err(files.damaged("its manifest is missing".to_owned())) } else { Ok(None) };
            return Ok(Seat::Vacant(Vacancy { found, number: 0, names, files }));
        };
        if self.seen.is_none_or(|(seen, _)| seen != number) {
            self.has_seen_writes = self.seen.is_some();
            self.seen = Some((number, Instant::now()));
        }
        let is_silent = self.seen.is_some_and(|(_, since)| since.elapsed() >= SILENCE);
        let manifest = match self.disk.read(&manifest::name_of(number)) {
            Ok(bytes) => Manifest::decode(&bytes, &self.location()),
            // The leader has written the next.
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
                return Ok(Seat::Taken { is_known_to_live: true, checkpoint: None });
            }
            Err(cause) => return Err(files.failed("read", cause)),
        };
        let is_vacant = match &manifest {
            // Its leader has no lease to go by.
            _ if number == 0 => self.disk.has_ended(None),
            Ok(Manifest { leader: None, .. }) => true,
            Ok(Manifest { leader, .. }) => is_silent || self.disk.has_ended(leader.as_deref()),
            Err(Error::Damaged { .. }) => is_silent || self.disk.has_ended(None),
            Err(_) => true,
        };
        if let Ok(manifest) = &manifest {
            self.disk.warm(&manifest.files()).map_err(|cause| files.failed("read", cause))?;
        }
        let found = manifest.map(|manifest| Checkpoint { manifest, files: files.clone() });
        Ok(if is_vacant {
            Seat::Vacant(Vacancy { found: found.map(Some), number, names, files })
        } else {
            Seat::Taken { is_known_to_live: self.has_seen_writes || number == 0, checkpoint: found.ok() }
        })
    }

    /// Carries on from `checkpoint`, or else begins an empty one under `stamp`. Returns None if another
    /// process was quicker. The lease is in doubt at first.
    pub fn take(
        &self,
        vacancy: Vacancy,
        start: std::result::Result<Checkpoint, Stamp>,
        lease: Duration,
    ) -> Result<Option<Checkpoints>> {
        let Vacancy { number, names, files, .. } = vacancy;
        self.disk.sign_in(&self.id).map_err(|cause| files.failed("write", cause))?;
        let mut manifest = start.map_or_else(Manifest::empty, |checkpoint| checkpoint.manifest);
        manifest.leader = Some(self.id.clone());
        let latest = Checkpoint { manifest, files: files.clone() };
        let lease = Lease::of(lease).in_doubt();
        let mut checkpoints = Checkpoints { latest, number, id: self.id.clone(), lease };
        match checkpoints.publish() {
            Err(Error::Superseded { .. }) => return Ok(None),
            other => other?,
        }
        names.iter().filter(|name| name.ends_with(DRAFT)).try_for_each(|name| files.remove(name))?;
        Ok(Some(checkpoints))
    }
}
