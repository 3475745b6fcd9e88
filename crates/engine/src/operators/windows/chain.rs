//! The regroupings that a window computes itself, so that they can keep running with it.

use datafusion::common::Result;

use crate::dead_letter::LostResult;
use crate::operators::operator::{Label, Operator, prepare_results};
use crate::operators::regroup::Regroup;
use crate::rows::Rows;

#[derive(Default)]
pub(in crate::operators) struct Chain {
    pub(super) links: Vec<Link>,
    /// Those that will come before the next regrouping.
    maps: Vec<(Box<dyn Operator>, Label)>,
}

/// A regrouping, and the projections and filters before it.
pub(super) struct Link {
    maps: Vec<(Box<dyn Operator>, Label)>,
    pub regroup: Regroup,
    label: Label,
}

impl Chain {
    pub fn push_map(&mut self, operator: Box<dyn Operator>, label: Label) {
        self.maps.push((operator, label));
    }

    pub fn push_regroup(&mut self, regroup: Regroup, label: Label) {
        self.links.push(Link { maps: std::mem::take(&mut self.maps), regroup, label });
    }

    /// The results of the last regrouping, from all rows of some of the window's scopes.
    pub(super) fn results(
        &self,
        mut rows: Option<Rows>,
        is_revisable: bool,
        lost: &mut Vec<LostResult>,
    ) -> Result<Option<Rows>> {
        for link in &self.links {
            let Some(inputs) = link.inputs(rows, lost)? else { return Ok(None) };
            rows = link.regroup.results(&inputs, is_revisable, lost)?;
        }
        Ok(rows)
    }
}

impl Link {
    /// The rows of the level before, prepared for the regrouping.
    pub fn inputs(&self, mut rows: Option<Rows>, lost: &mut Vec<LostResult>) -> Result<Option<Rows>> {
        let maps = self.maps.iter().map(|(operator, label)| (operator.as_ref(), label));
        for (operator, label) in maps.chain([(&self.regroup as &dyn Operator, &self.label)]) {
            let Some(given) = rows else { break };
            rows = prepare_results(operator, 0, &given, label, lost)?;
        }
        Ok(rows)
    }
}
