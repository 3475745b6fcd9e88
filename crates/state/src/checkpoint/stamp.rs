//! What a sink remembers of a checkpoint, so that it takes its rows once.

use serde::{Deserialize, Serialize};

/// Names one set of rows for ever.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// Drawn at random when the state was first created.
    pub state: String,
    /// Rises by one with each checkpoint that holds rows.
    pub number: u64,
    /// Tells apart two copies of one state that have reached the same number.
    pub nonce: String,
    /// The user has asked this state to replace whichever wrote before.
    pub takes_over: bool,
}

impl Stamp {
    pub(crate) fn first(takes_over: bool) -> Self {
        Self { state: random_id(), number: 0, nonce: random_id(), takes_over }
    }

    pub(crate) fn next(&self) -> Self {
        Self { state: self.state.clone(), number: self.number + 1, nonce: random_id(), takes_over: false }
    }
}

fn random_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}
