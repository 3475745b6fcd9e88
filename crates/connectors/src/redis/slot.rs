//! Cluster slots, and how to name a key that lies in a chosen one.

use std::collections::HashMap;
use std::sync::LazyLock;

use redis::cluster_routing;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(pub(super) u16);

/// The client keeps a slot's number to itself.
static NUMBERS: LazyLock<HashMap<cluster_routing::Slot, u16>> = LazyLock::new(|| {
    (0..Slot::COUNT).filter_map(|number| Some((cluster_routing::Slot::new(number)?, number))).collect()
});

/// For each slot, the least number whose digits hash to it.
static TAGS: LazyLock<HashMap<Slot, u32>> = LazyLock::new(|| {
    let (mut tags, mut tag) = (HashMap::new(), 0_u32);
    while tags.len() < Slot::COUNT.into() {
        tags.entry(Slot::of(&tag.to_string())).or_insert(tag);
        tag += 1;
    }
    tags
});

impl Slot {
    pub(super) const COUNT: u16 = 16_384;

    pub fn of(key: &str) -> Self {
        Self(NUMBERS[&cluster_routing::Slot::for_key(key)])
    }

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT).map(Self)
    }

    /// `kind` must have no braces.
    pub fn key(self, kind: &str) -> String {
        format!("{kind}:{{{}}}", TAGS[&self])
    }
}
