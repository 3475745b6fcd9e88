//! Drops the groups that the filter after a regrouping would drop, before their samples are taken.
//!
//! A sample's text costs more than all else that a rule computes, and hardly any group is an alert.

use datafusion::common::Result;
use foldhash::HashSet;
use weir_state::{Key, KeyHasher};

use crate::aggregates::{Change, Stop, Walk};
use crate::operators::filter::Filter;
use crate::operators::operator::Operator;
use crate::operators::regroup::Regroup;
use crate::rows::Rows;

pub(in crate::operators) struct Screen {
    /// Takes no samples.
    pub regroup: Regroup,
    pub filter: Filter,
    pub hasher: KeyHasher,
}

impl Screen {
    /// `rows` hold whole groups. If anything fails they all stay, for the regrouping to report it.
    pub(super) fn apply(&self, rows: Rows) -> Option<Rows> {
        self.passing(&rows).unwrap_or(Some(rows))
    }

    /// Groups are known by a hash. One that shares it with a passing one stays too, which does no harm.
    fn passing(&self, rows: &Rows) -> Result<Option<Rows>> {
        let mut inputs = self.regroup.prepare(0, rows)?;
        let groups =
            self.hasher.keys(&inputs.batch.columns()[..self.regroup.grouper.key_count()], rows.len())?;
        inputs.tags.scopes = Some(groups.into());
        let mut lost = Vec::new();
        let results = self.regroup.results(&inputs, true, &mut lost)?;
        let Some(results) = results.filter(|_| lost.is_empty()) else { return Ok(Some(rows.clone())) };
        let kept = self.filter.prepare(0, &results)?;
        if kept.is_empty() {
            return Ok(None);
        }
        let kept = HashSet::from_iter((0..kept.len()).map(|row| place_of(&kept, row)));
        rows.filter_by(|row| kept.contains(&place_of(&inputs, row))).map(Some)
    }

    /// The windows and anchors of the results that pass. None if anything fails. `walk` is of its own regrouping.
    pub(super) fn passing_stops(&self, mut walk: Walk) -> Result<Option<HashSet<Place>>> {
        let (mut passing, mut lost, mut has_failed) = (HashSet::default(), Vec::new(), false);
        while let Some(results) = walk.next_results(&mut lost)? {
            match self.filter.prepare(0, &results) {
                Ok(kept) => passing.extend((0..kept.len()).map(|row| place_of(&kept, row))),
                Err(_) => has_failed = true,
            }
        }
        Ok((!has_failed && lost.is_empty()).then_some(passing))
    }
}

/// The end of a window, and a scope in it.
type Place = (i64, Key);

fn place_of(rows: &Rows, row: usize) -> Place {
    (rows.tags.times[row], rows.tags.scope(row))
}

/// Leaves the stops that are `passing`, and each table's last. The changes of the others move on to the next.
pub(super) fn skip_stops(stops: &mut Vec<Stop>, changes: &mut [Change], passing: &HashSet<Place>) {
    let (mut new_places, mut all) = (Vec::new(), std::mem::take(stops).into_iter().peekable());
    while let Some(stop) = all.next() {
        new_places.push(stops.len() as u32);
        let is_due = stop.is_due && passing.contains(&(stop.end_ns, stop.scope));
        if is_due || all.peek().is_none_or(|next| next.table != stop.table) {
            stops.push(Stop { is_due, ..stop });
        }
    }
    changes.iter_mut().for_each(|change| change.stop = new_places[change.stop as usize]);
}
