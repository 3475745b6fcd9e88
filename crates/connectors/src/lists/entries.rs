//! A process's copy of the lists.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Bound, Range};
use std::sync::atomic::AtomicBool;
use std::sync::{Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};

use ipnet::IpNet;
use weir_plan::suggestion;

use super::declared::{List, network};
use super::edit::{Action, Change, Edit};

/// The expiry of an entry that has none.
pub const NEVER_MS: i64 = i64::MAX;
/// Of one list, and of one request to edit it.
pub const MAX_ENTRIES: usize = 1_000_000;
const MAX_NOTE_BYTES: usize = 4096;
/// The year 2200.
const LATEST_EXPIRY_MS: i64 = 7_258_118_400_000;

#[derive(Debug, Default)]
pub struct Lists {
    declared: Vec<List>,
    /// By list.
    entries: RwLock<HashMap<String, Entries>>,
    /// Those that SQL has named in `listed`.
    called: Mutex<BTreeSet<String>>,
    pub(super) is_followed: AtomicBool,
}

#[derive(Debug, Default)]
struct Entries {
    /// The latest edit of each value, removals too.
    edits: BTreeMap<String, Edit>,
    /// With their expiries.
    networks: HashMap<IpNet, i64>,
    prefix_lengths: BTreeSet<u8>,
}

impl Lists {
    pub fn new(declared: Vec<List>) -> Result<Self, String> {
        let mut names = BTreeSet::new();
        match declared.iter().find(|list| !names.insert(&list.name)) {
            Some(twice) => Err(format!("the list `{}` is declared twice", twice.name)),
            None => Ok(Self { declared, ..Self::default() }),
        }
    }

    pub fn declared(&self) -> &[List] {
        &self.declared
    }

    pub fn find(&self, name: &str) -> Result<&List, String> {
        self.declared.iter().find(|list| list.name == name).ok_or_else(|| {
            let known = suggestion(name, self.declared.iter().map(|list| list.name.as_str()));
            let known = known.map(|known| format!("; {known}")).unwrap_or_default();
            format!("there is no list `{name}` in the settings allow_lists and deny_lists{known}")
        })
    }

    /// When the last entry that covers `value` expires, which may be in the past.
    pub fn expiry_ms(&self, list: &str, value: &str) -> Option<i64> {
        let all = self.entries();
        let entries = all.get(list)?;
        if entries.prefix_lengths.is_empty() {
            let edit = entries.edits.get(value).filter(|edit| edit.action == Action::Add)?;
            return Some(edit.expires_at_ms.unwrap_or(NEVER_MS));
        }
        let asked = network(value)?;
        let ranges = entries.prefix_lengths.range(..=asked.prefix_len());
        let ranges = ranges.filter_map(|&length| IpNet::new(asked.addr(), length).ok());
        ranges.filter_map(|range| entries.networks.get(&range.trunc()).copied()).max()
    }

    /// The allow list that the subject is on.
    pub fn allowing(&self, subject_type: &str, subject: &str, now_ms: i64) -> Option<&str> {
        let mut lists = self.declared.iter().filter(|list| list.allows && list.subject_type == subject_type);
        let list =
            lists.find(|list| self.expiry_ms(&list.name, subject).is_some_and(|ends_ms| ends_ms > now_ms));
        list.map(|list| list.name.as_str())
    }

    /// Those at `places` among the entries that come `after` a value and that `is_wanted`.
    pub fn page(
        &self,
        list: &str,
        after: Option<&str>,
        places: Range<usize>,
        is_wanted: impl Fn(&Edit) -> bool,
    ) -> Vec<Edit> {
        let all = self.entries();
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let edits = all.get(list).into_iter().flat_map(|entries| entries.edits.range::<str, _>(range));
        edits
            .map(|(_, edit)| edit)
            .filter(|edit| is_wanted(edit))
            .take(places.end)
            .skip(places.start)
            .cloned()
            .collect()
    }

    pub fn count(&self, list: &str, is_wanted: impl Fn(&Edit) -> bool) -> usize {
        self.entries()
            .get(list)
            .map_or(0, |entries| entries.edits.values().filter(|edit| is_wanted(edit)).count())
    }

    /// Edits of lists that are not declared are left out.
    pub fn merge(&self, edits: impl IntoIterator<Item = Edit>) {
        let mut edits = edits.into_iter().peekable();
        // Checks would queue behind a writer that waits for the search of a long list.
        if edits.peek().is_none() {
            return;
        }
        let mut all = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        for edit in edits {
            if let Some(list) = self.declared.iter().find(|list| list.name == edit.list) {
                all.entry(list.name.clone()).or_default().merge(list, edit);
            }
        }
    }

    /// The edits that carry out `changes`, without those that would change nothing. Applies none.
    pub fn edits(
        &self,
        list: &str,
        changes: Vec<Change>,
        editor: &str,
        now_ms: i64,
    ) -> Result<Vec<Edit>, String> {
        let list = self.find(list)?;
        let mut last_changes = BTreeMap::new();
        for change in changes {
            if change.note.len() > MAX_NOTE_BYTES {
                return Err(format!("a note has at most {MAX_NOTE_BYTES} bytes"));
            } else if change
                .expires_at_ms
                .is_some_and(|ends_ms| !(now_ms..LATEST_EXPIRY_MS).contains(&ends_ms))
            {
                return Err(format!(
                    "the expiry of `{}` is in the past, or after the year 2199",
                    change.value
                ));
            }
            last_changes.insert(list.canonical(&change.value)?, change);
        }
        let mut held = self.count(&list.name, |edit| edit.holds_at(now_ms));
        let (all, mut edits) = (self.entries(), Vec::new());
        for (value, Change { action, expires_at_ms, note, .. }) in last_changes {
            let before = all.get(&list.name).and_then(|entries| entries.edits.get(&value));
            match (action, before.filter(|before| before.holds_at(now_ms))) {
                (Action::Remove, None) => continue,
                (Action::Add, Some(same)) if same.expires_at_ms == expires_at_ms && same.note == note => {
                    continue;
                }
                (Action::Add, None) => held += 1,
                _ => {}
            }
            // It must win over the one before, even if that came from a faster clock.
            let edited_at_ms = before.map_or(now_ms, |before| now_ms.max(before.edited_at_ms + 1));
            let (id, list, editor) =
                (format!("{:016x}", rand::random::<u64>()), list.name.clone(), editor.to_owned());
            edits.push(Edit { edited_at_ms, id, list, value, action, expires_at_ms, note, editor });
        }
        if held > MAX_ENTRIES {
            return Err(format!("a list has at most {MAX_ENTRIES} entries"));
        }
        Ok(edits)
    }

    pub fn are_called(&self) -> bool {
        !self.called().is_empty()
    }

    pub(super) fn called(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.called.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn entries(&self) -> RwLockReadGuard<'_, HashMap<String, Entries>> {
        self.entries.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Entries {
    fn merge(&mut self, list: &List, edit: Edit) {
        if self.edits.get(&edit.value).is_some_and(|known| known.order() >= edit.order()) {
            return;
        }
        if let Some(range) = network(&edit.value).filter(|_| list.holds_networks()) {
            self.prefix_lengths.insert(range.prefix_len());
            match edit.action {
                Action::Add => self.networks.insert(range, edit.expires_at_ms.unwrap_or(NEVER_MS)),
                Action::Remove => self.networks.remove(&range),
            };
        }
        self.edits.insert(edit.value.clone(), edit);
    }
}
