//! A sum of floats from which each can be taken out again, leaving no trace.

use std::collections::BTreeMap;

/// Sums of values below this cannot overflow.
const HUGE: f64 = 1e280;

#[derive(Default)]
pub(super) struct FloatSum {
    /// Their exact sum is that of all values but the huge ones. No two have a bit in the same place,
    /// as in Shewchuk's expansions.
    parts: Vec<f64>,
    /// How often each occurs, by its bits. Infinities and NaNs are here too.
    huge: BTreeMap<u64, i64>,
    pub count: i64,
}

impl FloatSum {
    pub fn update(&mut self, value: f64, sign: i64) {
        if value.abs() < HUGE {
            return self.add(value * sign as f64);
        }
        let copies = self.huge.entry(value.to_bits()).or_insert(0);
        *copies += sign;
        if *copies == 0 {
            self.huge.remove(&value.to_bits());
        }
    }

    fn add(&mut self, mut value: f64) {
        self.parts.retain_mut(|part| {
            let sum = value + *part;
            let share = sum - value;
            *part = (value - (sum - share)) + (*part - share);
            value = sum;
            *part != 0.0
        });
        if value != 0.0 {
            self.parts.push(value);
        }
    }

    /// Values with the same sum.
    pub fn terms(&self) -> impl Iterator<Item = f64> {
        let huge =
            self.huge.iter().flat_map(|(&bits, &copies)| (0..copies).map(move |_| f64::from_bits(bits)));
        self.parts.iter().copied().chain(huge)
    }
}
