//! Short byte strings, and sorted bags of them.

use std::collections::{BTreeMap, VecDeque};

use smallvec::SmallVec;

pub(super) type Bytes = SmallVec<[u8; 24]>;

/// Roughly what an entry of a map takes, with its share of the map's spare room.
pub(super) fn entry_bytes(key: &[u8]) -> isize {
    (64 + if key.len() > Bytes::new().inline_size() { key.len() } else { 0 }) as isize
}

/// A queue gives way to a tree once a change would move more items than this.
const MAX_SHIFT: usize = 1024;
/// What a tree takes however few entries it has.
const NODE_BYTES: isize = 400;

pub(super) enum Multiset {
    /// Short items, in order. Times come and go near its ends, which costs next to nothing.
    Queue(VecDeque<Short>),
    Tree(BTreeMap<Bytes, u32>),
}

/// Up to 15 bytes and then their count, as a number that sorts as they do.
type Short = u128;

fn short(item: &[u8]) -> Option<Short> {
    let mut bytes = [0; size_of::<Short>()];
    let (length, room) = bytes.split_last_mut()?;
    room.get_mut(..item.len())?.copy_from_slice(item);
    *length = item.len() as u8;
    Some(Short::from_be_bytes(bytes))
}

fn long(item: Short) -> Bytes {
    Bytes::from_slice(&item.to_be_bytes()[..usize::from(item as u8)])
}

/// Where `item` belongs, unless that is far from both ends.
fn position_in(queue: &VecDeque<Short>, item: Short) -> Option<usize> {
    const NEAR: usize = 8;
    let count = queue.len();
    let position = match queue.iter().take(NEAR).position(|&other| other >= item) {
        Some(position) => position,
        None => match queue.iter().rev().take(NEAR).position(|&other| other < item) {
            Some(from_end) => count - from_end,
            None => queue.partition_point(|&other| other < item),
        },
    };
    Some(position).filter(|&position| position.min(count - position) <= MAX_SHIFT)
}

impl Multiset {
    pub fn new() -> Self {
        Self::Queue(VecDeque::new())
    }

    /// Adds the item, or with a `sign` of -1 takes out one that it holds. Returns by how many bytes
    /// it has grown.
    pub fn update(&mut self, item: &[u8], sign: i64) -> isize {
        const QUEUED_BYTES: isize = 24;
        let queue = match self {
            Self::Tree(tree) => {
                let grown = update_tree(tree, item, sign);
                if !tree.is_empty() {
                    return grown;
                }
                *self = Self::new();
                return grown - NODE_BYTES;
            }
            Self::Queue(queue) => queue,
        };
        if let Some(short) = short(item)
            && let Some(position) = position_in(queue, short)
        {
            if sign > 0 {
                queue.insert(position, short);
            } else {
                queue.remove(position);
            }
            return sign as isize * QUEUED_BYTES;
        }
        let mut tree = BTreeMap::new();
        let moved = queue.iter().map(|&queued| update_tree(&mut tree, &long(queued), 1) - QUEUED_BYTES);
        let grown = NODE_BYTES + moved.sum::<isize>();
        *self = Self::Tree(tree);
        grown + self.update(item, sign)
    }

    pub fn first(&self) -> Option<Bytes> {
        match self {
            Self::Queue(queue) => queue.front().copied().map(long),
            Self::Tree(tree) => tree.first_key_value().map(|(item, _)| item.clone()),
        }
    }

    /// Up to `count` items from its start, each once.
    pub fn first_different(&self, count: usize) -> Vec<Bytes> {
        match self {
            Self::Queue(queue) => {
                let next = |&item: &Short| queue.get(queue.partition_point(|&other| other <= item)).copied();
                std::iter::successors(queue.front().copied(), next).take(count).map(long).collect()
            }
            Self::Tree(tree) => tree.keys().take(count).cloned().collect(),
        }
    }

    /// In order, each as often as it occurs.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Queue(queue) => queue.iter().for_each(|&item| visit(&long(item))),
            Self::Tree(tree) => tree.iter().for_each(|(item, &copies)| (0..copies).for_each(|_| visit(item))),
        }
    }
}

fn update_tree(tree: &mut BTreeMap<Bytes, u32>, item: &[u8], sign: i64) -> isize {
    if sign > 0 {
        let copies = tree.entry(Bytes::from_slice(item)).or_insert(0);
        *copies += 1;
        return if *copies == 1 { entry_bytes(item) } else { 0 };
    }
    match tree.remove_entry(item) {
        Some((item, copies @ 2..)) => {
            tree.insert(item, copies - 1);
            0
        }
        _ => -entry_bytes(item),
    }
}
