//! An order book that drifts and never crosses.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use rand::Rng;

use crate::random::Dice;
use crate::text::decimal;

/// How many ticks from the middle a level may lie.
const REACH: u64 = 20;

/// Quantities by price, both in units of their last decimal place.
type Side = BTreeMap<u64, u64>;

/// A whole book or a change to one. It prints as the JSON fields `bids` and `asks`.
#[derive(Clone, Default)]
pub(crate) struct Levels {
    bids: Side,
    asks: Side,
}

pub(crate) struct Book {
    /// Bids lie below it and asks above.
    middle: u64,
    pub levels: Levels,
}

impl Book {
    pub fn open(dice: &mut Dice) -> Self {
        let middle = dice.random_range(10_000..1_000_000);
        let bids = (1..=REACH).map(|away| (middle - away, quantity(dice))).collect();
        let asks = (1..=REACH).map(|away| (middle + away, quantity(dice))).collect();
        Self { middle, levels: Levels { bids, asks } }
    }

    /// Changes a few levels, and tells which.
    pub fn change(&mut self, dice: &mut Dice) -> Levels {
        if dice.random_ratio(1, 10) {
            self.middle = if dice.random() { self.middle + 1 } else { (self.middle - 1).max(REACH + 1) };
        }
        let middle = self.middle;
        Levels {
            bids: change_side(&mut self.levels.bids, middle - REACH, dice),
            asks: change_side(&mut self.levels.asks, middle + 1, dice),
        }
    }
}

fn change_side(side: &mut Side, lowest: u64, dice: &mut Dice) -> Side {
    let prices = lowest..lowest + REACH;
    let mut changes: Side =
        side.keys().filter(|price| !prices.contains(price)).map(|&price| (price, 0)).collect();
    for _ in 0..dice.random_range(0..=2u32) {
        let price = dice.random_range(prices.clone());
        let is_removed = side.contains_key(&price) && dice.random_ratio(1, 4);
        changes.insert(price, if is_removed { 0 } else { quantity(dice) });
    }
    side.extend(&changes);
    side.retain(|_, quantity| *quantity > 0);
    changes
}

fn quantity(dice: &mut Dice) -> u64 {
    dice.random_range(1..50_000)
}

impl Display for Levels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#""bids":["#)?;
        write_pairs(f, self.bids.iter().rev())?;
        f.write_str(r#"],"asks":["#)?;
        write_pairs(f, self.asks.iter())?;
        f.write_str("]")
    }
}

/// Padded to eight places, as exchanges send them.
fn write_pairs<'a>(
    f: &mut fmt::Formatter<'_>,
    levels: impl Iterator<Item = (&'a u64, &'a u64)>,
) -> fmt::Result {
    for (index, (&price, &quantity)) in levels.enumerate() {
        let comma = if index == 0 { "" } else { "," };
        write!(f, r#"{comma}["{}000000","{}00000"]"#, decimal(price, 2), decimal(quantity, 3))?;
    }
    Ok(())
}
