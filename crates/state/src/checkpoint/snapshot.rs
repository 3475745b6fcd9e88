//! A job's state at one instant, on its way into a checkpoint.

use serde::Serialize;
use serde_json::Value;

use crate::disk::Files;
use crate::error::Result;
use crate::segment::store;
use crate::state::{Frozen, SavedState, State};

pub struct Snapshot {
    pub(super) progress: serde_json::Result<Value>,
    states: Vec<Vec<Frozen>>,
    carried: Vec<SavedState>,
}

impl Snapshot {
    pub fn new(progress: &impl Serialize) -> Self {
        Self { progress: serde_json::to_value(progress), states: Vec::new(), carried: Vec::new() }
    }

    /// Adds the next operator, from what each thread has of it. Nothing is copied.
    pub fn add<'a>(&mut self, shares: impl IntoIterator<Item = &'a State>) {
        let mut frozen = Vec::new();
        shares.into_iter().for_each(|state| state.freeze(&mut frozen));
        self.states.push(frozen);
    }

    /// Keeps states of the checkpoint before, after all that are added.
    pub fn carry(&mut self, states: &[SavedState]) {
        self.carried.extend_from_slice(states);
    }

    /// Writes the segments that no file holds yet.
    pub fn store(&self, files: &Files) -> Result<()> {
        store(files, self.states.iter().flatten().map(|frozen| frozen.segment.as_ref()))
    }

    /// Once it is stored.
    pub(super) fn saved_states(&self) -> Vec<SavedState> {
        self.states.iter().map(|frozen| SavedState::of(frozen)).chain(self.carried.iter().cloned()).collect()
    }
}
