//! The seeded draws that the streams share.

use rand::Rng;
use rand_distr::Zipf;

use crate::ShapeError;

/// Unlike `StdRng`, ChaCha keeps its output from one release to the next.
pub(crate) type Dice = rand_chacha::ChaCha8Rng;

pub(crate) fn pick<T: Copy, const N: usize>(dice: &mut Dice, choices: &[T; N]) -> T {
    choices[dice.random_range(0..N)]
}

/// A lasting trait of a key, such as a user's city, without a table to remember it (SplitMix64).
pub(crate) fn scramble(key: u64) -> u64 {
    let x = key.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ (x >> 31)
}

/// Keys from 1 up, where key `k` is drawn `1 / k` as often as the first.
pub(crate) struct Popularity {
    keys: u64,
    zipf: Zipf<f64>,
}

impl Popularity {
    pub fn new(keys: u64) -> Result<Self, ShapeError> {
        let zipf = Zipf::new(keys as f64, 1.0).map_err(|_| ShapeError::NoKeys)?;
        Ok(Self { keys, zipf })
    }

    pub fn draw(&self, dice: &mut Dice) -> u64 {
        (dice.sample(self.zipf) as u64).min(self.keys)
    }

    /// Roughly the first key's share of the draws: one over the harmonic number.
    pub fn top_share(&self) -> f64 {
        1.0 / ((self.keys as f64 + 0.5).ln() + 0.577)
    }
}
