//! Every data file is in the store and in the cache. Manifests are only in the store.
//!
//! No name is ever given to two data files, so a copy cannot be out of date.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use weir_engine::{Disk, Presence};

use super::cache::Cache;
use super::store::{Location, Store};

const DOWNLOADS_AT_ONCE: usize = 4;

pub struct Bucket {
    location: Location,
    store: Store,
    cache: Cache,
    /// Of the processes on this machine. When one ends, the next need not wait for its lease.
    presence: Presence,
    copies: Mutex<BTreeMap<String, Handling>>,
}

/// What this process has done with a file's copy.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Handling {
    /// So it is no worse than the original.
    Fetched,
    /// Other threads may still come upon the same damage.
    Dropped,
}

impl Bucket {
    /// Fails unless the store answers, takes files, and refuses to create one twice.
    pub fn open(location: &Location, cache: &Path) -> io::Result<Self> {
        let store = Store::new(location)?;
        let probe = format!("probe-{:016x}", rand::random::<u64>());
        // The first may have been sent twice.
        store.create(&probe, b"").or_else(unless(ErrorKind::AlreadyExists))?;
        let second = store.create(&probe, b"");
        store.remove(&probe)?;
        if second.is_ok() {
            let problem = "the store ignores conditional writes, so two leaders could overwrite each other";
            return Err(io::Error::new(ErrorKind::Unsupported, problem));
        }
        second.or_else(unless(ErrorKind::AlreadyExists))?;
        let unusable =
            |error| io::Error::other(format!("cannot keep a cache in {}: {error}", cache.display()));
        let (cache, presence) = (Cache::claim(cache).map_err(unusable)?, Presence::in_folder(cache));
        Ok(Self { location: location.clone(), store, cache, presence, copies: Mutex::default() })
    }

    fn fetch(&self, name: &str) -> io::Result<()> {
        let mut outcome = Ok(());
        let written = self.cache.files.write(name, &mut |out| {
            self.store.download(name, out).map_err(|error| {
                let kind = error.kind();
                outcome = Err(error);
                kind.into()
            })
        });
        outcome?;
        // Another thread may have fetched it meanwhile.
        written.or_else(unless(ErrorKind::AlreadyExists)).map_err(in_cache)?;
        self.copies().entry(name.to_owned()).or_insert(Handling::Fetched);
        Ok(())
    }

    fn copies(&self) -> MutexGuard<'_, BTreeMap<String, Handling>> {
        self.copies.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn forget(&self, name: &str) -> io::Result<()> {
        self.copies().remove(name);
        self.cache.files.remove(name).or_else(unless(ErrorKind::NotFound))
    }
}

impl Disk for Bucket {
    fn location(&self) -> String {
        self.location.to_string()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        self.store.list()
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.store.download(name, &mut bytes).map(|()| bytes)
    }

    fn read_at(&self, name: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        match self.cache.files.read_at(name, offset, buffer) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.fetch(name)?;
                self.cache.files.read_at(name, offset, buffer)
            }
            read => read,
        }
    }

    fn write(&self, name: &str, fill: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        self.cache.files.write(name, fill).map_err(in_cache)?;
        self.store.upload(name, File::open(self.cache.files.path().join(name)).map_err(in_cache)?)
    }

    fn create(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        match self.store.create(name, bytes) {
            // A request whose answer was lost is sent again, and then finds its own file.
            Err(error)
                if error.kind() == ErrorKind::AlreadyExists
                    && self.read(name).is_ok_and(|there| there == bytes) =>
            {
                Ok(())
            }
            created => created,
        }
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.forget(name)?;
        self.store.remove(name)
    }

    fn sign_in(&self, id: &str) -> io::Result<()> {
        self.presence.sign_in(id).map_err(in_cache)
    }

    fn has_ended(&self, id: Option<&str>) -> bool {
        id.is_none_or(|id| self.presence.has_ended(id) == Some(true))
    }

    fn warm(&self, names: &BTreeSet<String>) -> io::Result<()> {
        let cached = BTreeSet::from_iter(self.cache.files.list().map_err(in_cache)?);
        cached.difference(names).try_for_each(|name| self.forget(name))?;
        let wanted = Mutex::new(names.difference(&cached));
        let next = || wanted.lock().unwrap_or_else(PoisonError::into_inner).next();
        // The leader may have removed a file by now.
        let fetch_some = || {
            std::iter::from_fn(next)
                .try_for_each(|name| self.fetch(name).or_else(unless(ErrorKind::NotFound)))
        };
        let helpers = names.difference(&cached).count().min(DOWNLOADS_AT_ONCE);
        std::thread::scope(|scope| {
            let threads = Vec::from_iter((0..helpers).map(|_| scope.spawn(fetch_some)));
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().unwrap_or_else(|_| Err(ErrorKind::Other.into())))
        })
    }

    fn drop_copy(&self, name: &str) -> bool {
        drop(self.cache.files.remove(name));
        *self.copies().entry(name.to_owned()).or_insert(Handling::Dropped) == Handling::Dropped
    }
}

fn unless(kind: ErrorKind) -> impl Fn(io::Error) -> io::Result<()> {
    move |error| if error.kind() == kind { Ok(()) } else { Err(error) }
}

/// A cache that has been deleted is made again when the pipeline starts anew. The state is not damaged by that.
fn in_cache(error: io::Error) -> io::Error {
    let kind = if error.kind() == ErrorKind::NotFound { ErrorKind::NotConnected } else { error.kind() };
    io::Error::new(kind, format!("in its cache: {error}"))
}
