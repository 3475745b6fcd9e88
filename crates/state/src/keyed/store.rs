//! Hands out keys to be visited, from memory or from their journal, and takes them back.

use foldhash::HashMap;

use super::visit::{Derived, Found, Held, Visit};
use crate::error::Result;
use crate::key::{Key, mix};
use crate::state::{Cache, State};
use crate::table::{Builder, FOREVER, PageHeader, Request, Update};

const JOURNAL: &str = "journal";
/// A key no larger than this is cheap to read again, and most are seen only once or twice.
const SMALL_KEY_BYTES: usize = 1024;
/// So one such key in this many is held, which soon takes in those that keep coming.
const SMALL_KEY_ODDS: u64 = 16;
/// Many keys get all their rows at once, so a new one is held only if it is larger than this.
const NEW_KEY_BYTES: usize = 1 << 20;

/// Two hashes of a key's values. With 128 bits, no two keys share them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub key: Key,
    pub check: u64,
}

/// Taken out of a [`State`] for one piece of work, and then closed.
#[derive(Default)]
pub struct Keyed<D> {
    held: HashMap<Id, Slot<D>>,
    bytes: usize,
    visits: u64,
    /// Once this time is discarded, every key has either expired or been visited since the last sweep.
    sweep_at: i64,
}

/// What one pass over keys, in their order, has changed. As one run it needs no merging with itself.
pub struct Draft(Builder);

impl Draft {
    pub fn new(state: &mut State, expected_bytes: usize) -> Self {
        Self(state.table(JOURNAL, Update::Journal).builder(expected_bytes))
    }

    /// Call before any of its keys is taken again.
    pub fn write(self, state: &mut State) -> Result<()> {
        state.table(JOURNAL, Update::Journal).write_pages(self.0)
    }
}

/// Has beside a key what decides whether it stays, so that a sweep need not read the key.
struct Slot<D> {
    key: Box<Held<D>>,
    bytes: usize,
    until: i64,
    /// When it was last visited, by the count of all visits.
    used: u64,
}

impl<D: Derived> Keyed<D> {
    pub fn open(state: &mut State) -> Box<Self> {
        state.take_cache()
    }

    pub fn close(self: Box<Self>, state: &mut State) {
        state.put_cache(self);
    }

    /// All keys that have pages, in order. Some may hold nothing.
    pub fn ids(state: &mut State) -> Result<Vec<Id>> {
        let mut ids = Vec::new();
        let mut add = |key, page: &[u8]| ids.push(Id { key, check: PageHeader::split(page).0.check });
        state.table(JOURNAL, Update::Journal).each_page(&mut add)?;
        ids.sort_unstable();
        ids.dedup();
        Ok(ids)
    }

    /// Visits as many of `ids`, from the first, as can be worked on at once. They are in order.
    pub fn take(&mut self, state: &mut State, ids: &[Id]) -> Result<Vec<Visit<D>>> {
        let journal = state.table(JOURNAL, Update::Journal);
        let mut found = Vec::from_iter(ids.iter().map(|id| self.release(id)));
        let missing = ids.iter().zip(&found).filter(|(_, held)| held.is_none());
        let mut requests =
            Vec::from_iter(missing.map(|(id, _)| Request { key: id.key, times: i64::MIN..i64::MAX }));
        requests.dedup_by_key(|request| request.key);
        let mut read = Vec::from_iter(ids.iter().map(|_| None::<Box<Held<D>>>));
        let served = journal.read_pages(&requests, |key, until, page| {
            if let Ok(index) = ids.binary_search(&Id { key, check: PageHeader::split(page).0.check }) {
                read[index].get_or_insert_default().replay(until, page);
            }
        })?;
        let count =
            requests.get(served).map_or(ids.len(), |next| ids.partition_point(|id| id.key < next.key));
        for (id, held) in ids[count..].iter().zip(found.drain(count..)) {
            held.into_iter().for_each(|held| self.hold(*id, held));
        }
        let discarded_before = journal.discarded_before();
        let visits = found.into_iter().zip(read).map(|key| match key {
            (Some(held), _) if held.until >= discarded_before => Visit::new(held, Found::InMemory),
            (None, Some(read)) if read.until >= discarded_before => Visit::new(read, Found::InJournal),
            _ => Visit::new(Box::default(), Found::Nowhere),
        });
        Ok(visits.collect())
    }

    /// Takes back the visits to `ids`, and adds what they changed to `draft`.
    pub fn put_back(
        &mut self,
        state: &mut State,
        draft: &mut Draft,
        ids: &[Id],
        mut visits: Vec<Visit<D>>,
    ) -> Result<()> {
        for (id, visit) in ids.iter().zip(&mut visits).filter(|(_, visit)| visit.needs_page()) {
            draft.0.push(id.key, visit.held.until, |out| visit.append_page(id.check, out));
        }
        if draft.0.unwritten_bytes() > state.share().working_bytes() / 2 {
            std::mem::replace(draft, Draft::new(state, 0)).write(state)?;
        }
        for (id, visit) in ids.iter().zip(visits).filter(|(_, visit)| !visit.is_empty()) {
            self.visits += 1;
            let is_drawn = mix(id.check, self.visits).is_multiple_of(SMALL_KEY_ODDS);
            let is_wanted = match visit.found {
                Found::InMemory => true,
                Found::InJournal => is_drawn || visit.held.memory_bytes() > SMALL_KEY_BYTES,
                Found::Nowhere => visit.held.memory_bytes() > NEW_KEY_BYTES,
            };
            if is_wanted {
                self.hold(*id, visit.held);
            }
        }
        let most_bytes = state.share().memory_bytes / 2;
        if self.bytes > most_bytes {
            self.shrink_to(most_bytes / 4 * 3);
        }
        Ok(())
    }

    /// Forgets the keys that are not kept until `time`.
    pub fn discard_before(&mut self, state: &mut State, time: i64) {
        let time = time.min(FOREVER);
        state.table(JOURNAL, Update::Journal).discard_before(time);
        if time > self.sweep_at && !self.held.is_empty() {
            self.retain(|slot| slot.until >= time);
            self.sweep_at = self.held.values().map(|slot| slot.until).max().unwrap_or(time);
        }
    }

    fn hold(&mut self, id: Id, key: Box<Held<D>>) {
        let bytes = key.memory_bytes() + 2 * size_of::<(Id, Slot<D>)>();
        self.bytes += bytes;
        self.held.insert(id, Slot { bytes, until: key.until, used: self.visits, key });
    }

    fn release(&mut self, id: &Id) -> Option<Box<Held<D>>> {
        let slot = self.held.remove(id)?;
        self.bytes -= slot.bytes;
        Some(slot.key)
    }

    fn retain(&mut self, keep: impl Fn(&Slot<D>) -> bool) {
        let dropped = self.held.extract_if(|_, slot| !keep(slot));
        self.bytes -= dropped.map(|(_, slot)| slot.bytes).sum::<usize>();
        self.held.shrink_to(2 * self.held.len());
    }
}

impl<D: Derived> Cache for Keyed<D> {
    fn bytes(&self) -> usize {
        self.bytes
    }

    /// Large keys go last, since they cost most to read again.
    fn shrink_to(&mut self, bytes: usize) {
        let visits = self.visits;
        let idleness = |slot: &Slot<D>| (visits - slot.used) as f64 / (slot.bytes as f64).sqrt();
        let mut keys = Vec::from_iter(self.held.values().map(|slot| (idleness(slot), slot.bytes)));
        keys.sort_unstable_by(|one, other| one.0.total_cmp(&other.0));
        let mut kept_bytes = 0;
        let first_dropped = keys.into_iter().find(|(_, own_bytes)| {
            kept_bytes += own_bytes;
            kept_bytes > bytes
        });
        if let Some((limit, _)) = first_dropped {
            self.retain(|slot| idleness(slot) < limit);
        }
    }
}
