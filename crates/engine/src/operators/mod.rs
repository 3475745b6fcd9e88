//! The operators, each behind the one [`Operator`] trait.

mod build;
mod filter;
mod gathered;
mod join;
mod lookup;
mod operator;
mod order;
mod project;
mod ranking;
mod regroup;
mod retained;
mod revise;
mod union;
mod unnest;
mod windows;
mod write_once;

pub(crate) use build::Builder;
pub(crate) use operator::{Context, Delta, Label, Operator, Step, prepare_results};
pub(crate) use windows::{Layout, Panes, STATES};
