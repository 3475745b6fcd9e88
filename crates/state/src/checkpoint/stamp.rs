//! What a sink remembers of a checkpoint, so that it takes its rows once.

use serde::{Deserialize, Serialize};

/// Names one set of rows for ever.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// Drawn at random when the state was first created. A rebuild keeps it.
    pub state: String,
    /// Rises with each set of rows.
    pub number: u64,
    /// Tells apart two copies of one state that have reached the same number.
    pub nonce: String,
    /// The user has asked this state to replace whichever wrote before.
    pub takes_over: bool,
}

impl Stamp {
    pub fn first(takes_over: bool) -> Self {
        Self { state: random_id(), number: 0, nonce: random_id(), takes_over }
    }

    pub fn next(&self) -> Self {
        Self {
            state: self.state.clone(),
            number: self.number + 1,
            nonce: random_id(),
            takes_over: self.takes_over,
        }
    }
}

pub(super) fn random_id() -> String {
    format!("{:016x}", rand::random::<u64>())
}
