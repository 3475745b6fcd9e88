//! Short byte strings, and sorted bags of them.

use std::collections::BTreeMap;

use smallvec::SmallVec;

pub(super) type Bytes = SmallVec<[u8; 24]>;

/// Roughly what an entry of a map takes, with its share of the map's spare room.
pub(super) fn entry_bytes(key: &[u8]) -> isize {
    (64 + if key.len() > Bytes::new().inline_size() { key.len() } else { 0 }) as isize
}

/// Most hold one item, which then needs no allocation.
#[derive(Default)]
pub(super) enum Multiset {
    #[default]
    Empty,
    One(Bytes),
    Many(BTreeMap<Bytes, u32>),
}

/// What a map takes however few entries it has.
const NODE_BYTES: isize = 400;

impl Multiset {
    /// Returns by how many bytes it has grown.
    pub fn insert(&mut self, item: &[u8]) -> isize {
        match self {
            Self::Empty => {
                *self = Self::One(Bytes::from_slice(item));
                entry_bytes(item)
            }
            Self::One(first) => {
                *self = Self::Many(BTreeMap::from([(std::mem::take(first), 1)]));
                NODE_BYTES + self.insert(item)
            }
            Self::Many(items) => {
                let copies = items.entry(Bytes::from_slice(item)).or_insert(0);
                *copies += 1;
                if *copies == 1 { entry_bytes(item) } else { 0 }
            }
        }
    }

    /// Takes out an item that it holds. Returns by how many bytes it has grown.
    pub fn remove(&mut self, item: &[u8]) -> isize {
        let Self::Many(items) = self else {
            *self = Self::Empty;
            return -entry_bytes(item);
        };
        match items.remove_entry(item) {
            Some((item, copies @ 2..)) => {
                items.insert(item, copies - 1);
                0
            }
            _ if items.is_empty() => {
                *self = Self::Empty;
                -NODE_BYTES - entry_bytes(item)
            }
            _ => -entry_bytes(item),
        }
    }

    pub fn first(&self) -> Option<&[u8]> {
        match self {
            Self::Empty => None,
            Self::One(item) => Some(item),
            Self::Many(items) => items.first_key_value().map(|(item, _)| &item[..]),
        }
    }

    /// In order, each as often as it occurs.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Empty => {}
            Self::One(item) => visit(item),
            Self::Many(items) => {
                items.iter().for_each(|(item, &copies)| (0..copies).for_each(|_| visit(item)))
            }
        }
    }
}
