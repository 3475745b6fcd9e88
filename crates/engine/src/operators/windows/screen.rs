//! Drops the groups that the filter after a regrouping would drop, before their samples are taken.
//!
//! A sample's text costs more than all else that a rule computes, and hardly any group is an alert.

use datafusion::common::Result;
use foldhash::HashSet;
use weir_state::KeyHasher;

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
        let group_of = |rows: &Rows, row: usize| (rows.tags.times[row], rows.tags.scope(row));
        let kept = HashSet::from_iter((0..kept.len()).map(|row| group_of(&kept, row)));
        rows.filter_by(|row| kept.contains(&group_of(&inputs, row))).map(Some)
    }
}
