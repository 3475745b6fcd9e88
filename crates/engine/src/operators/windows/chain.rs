//! The regroupings that a window computes itself, so that they can keep running with it.

use datafusion::common::Result;

use super::screen::Screen;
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
    screen: Option<Screen>,
    pub regroup: Regroup,
    label: Label,
}

impl Chain {
    pub fn push_map(&mut self, operator: Box<dyn Operator>, label: Label) {
        self.maps.push((operator, label));
    }

    pub fn push_regroup(&mut self, screen: Option<Screen>, regroup: Regroup, label: Label) {
        self.links.push(Link { maps: std::mem::take(&mut self.maps), screen, regroup, label });
    }

    /// That of the last regrouping.
    pub(super) fn last_screen(&self) -> Option<&Screen> {
        self.links.last()?.screen.as_ref()
    }

    /// The results of the last regrouping, from all rows of some of the window's scopes.
    pub(super) fn results(
        &self,
        mut rows: Option<Rows>,
        is_revisable: bool,
        lost: &mut Vec<LostResult>,
    ) -> Result<Option<Rows>> {
        for link in &self.links {
            rows = link.mapped(rows, lost)?;
            if let Some(screen) = &link.screen {
                rows = rows.and_then(|rows| screen.apply(rows));
            }
            let Some(inputs) = link.prepared(rows, lost)? else { return Ok(None) };
            rows = link.regroup.results(&inputs, is_revisable, lost)?;
        }
        Ok(rows)
    }
}

impl Link {
    /// The rows of the level before, prepared for the regrouping.
    pub fn inputs(&self, rows: Option<Rows>, lost: &mut Vec<LostResult>) -> Result<Option<Rows>> {
        self.prepared(self.mapped(rows, lost)?, lost)
    }

    fn mapped(&self, mut rows: Option<Rows>, lost: &mut Vec<LostResult>) -> Result<Option<Rows>> {
        for (operator, label) in &self.maps {
            let Some(given) = rows else { break };
            rows = prepare_results(operator.as_ref(), 0, &given, label, lost)?;
        }
        Ok(rows)
    }

    fn prepared(&self, rows: Option<Rows>, lost: &mut Vec<LostResult>) -> Result<Option<Rows>> {
        rows.map_or(Ok(None), |rows| prepare_results(&self.regroup, 0, &rows, &self.label, lost))
    }
}
