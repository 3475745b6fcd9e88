//! Waits until no other process runs the pipeline, and decides what to carry on from.

use std::time::Duration;

use weir_state::{Checkpoint, Checkpoints, Disk, Lease, Seat, Stamp, Succession, Vacancy};

use super::opened::Opened;
use super::restore::Saved;
use super::setup::Setup;
use crate::commit::{Entry, Head, LEDGER_SERVICE, Outbox};
use crate::error::{Error, Fault};
use crate::ledger::Ledger;
use crate::stats::Phase;
use crate::wiring::{Arrival, Recovery};

const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// A leader with another state that has left the ledger alone for this long has missed several beats.
const SILENCE_NS: i64 = 6_000_000_000;

pub(super) struct Candidate<'a> {
    setup: &'a Setup,
    succession: Succession,
    pub ledger: Box<dyn Ledger>,
    /// The last head of another state's leader, and the wall time since which it has been that.
    watched: Option<(Head, i64)>,
    has_checked_fit: bool,
    pub has_seen_head: bool,
}

pub(super) enum Plan {
    Begin(Stamp),
    Resume(Box<Checkpoint>),
    Rebuild { head: Head, entry: Box<Entry>, problem: String },
    Wait,
}

impl<'a> Candidate<'a> {
    pub fn new(setup: &'a Setup, disk: Box<dyn Disk>, ledger: Box<dyn Ledger>) -> Self {
        Self {
            setup,
            succession: Succession::new(disk),
            ledger,
            watched: None,
            has_checked_fit: setup.config.recovery != Recovery::Resume,
            has_seen_head: false,
        }
    }

    /// Returns once the state has no leader.
    pub fn await_vacancy(&mut self) -> Result<Vacancy, Error> {
        loop {
            match self.succession.look()? {
                Seat::Vacant(vacancy) => return Ok(vacancy),
                Seat::Taken { is_known_to_live, checkpoint } => {
                    // Better now than after the leader has been stopped for it.
                    if let Some(checkpoint) =
                        checkpoint.filter(|of| of.has_progress() && !self.has_checked_fit)
                    {
                        Opened::from(Saved::read(&checkpoint, self.setup)?.without_state(), self.setup)?;
                        self.has_checked_fit = true;
                    }
                    self.stand_by(is_known_to_live, format!(" on {}", self.succession.location()))?;
                }
            }
        }
    }

    /// `damage` is what opening the vacancy's checkpoint has come to.
    pub fn plan(&mut self, vacancy: &mut Vacancy, damage: Option<Error>) -> Result<Plan, Error> {
        if self.setup.config.recovery == Recovery::StartOver {
            return Ok(Plan::Begin(Stamp::first(true)));
        }
        let (found, damage) = match std::mem::replace(&mut vacancy.found, Ok(None)) {
            Ok(found) => (found, damage),
            Err(damage @ weir_state::Error::Damaged { .. }) => (None, Some(damage.into())),
            Err(other) => return Err(other.into()),
        };
        let outbox = found.as_ref().and_then(|found| found.deliveries::<Outbox>().ok()?);
        let usable = found.clone().filter(|found| found.has_progress() && damage.is_none());
        vacancy.found = Ok(found);
        let location = self.succession.location();
        let head = self.ask(|ledger| ledger.head())?.as_deref().map(Head::parse).transpose()?;
        self.has_seen_head = head.is_some();
        let problem = match (usable, &head) {
            (Some(found), _) if found.stamp().takes_over => return Ok(Plan::Resume(found.into())),
            (Some(found), None) => return self.resume_without_ledger(found),
            (Some(found), Some(head)) if outbox.as_ref().is_some_and(|outbox| head.is_known_to(outbox)) => {
                return Ok(Plan::Resume(found.into()));
            }
            (Some(found), Some(head)) if found.stamp().state != head.stamp.state => {
                return Err(Error::Stranger { location });
            }
            (Some(_), _) => format!("the state in {location} is older than what has been written"),
            (None, _) => damage.as_ref().map_or(format!("there is no state in {location}"), Error::to_string),
        };
        let Some(head) = head else {
            let reason = match self.ask(|ledger| ledger.former_stamp())? {
                Some(_) => "where an earlier version of Weir has written its results",
                None if damage.is_some() => "which has no record of this pipeline",
                None => return Ok(Plan::Begin(Stamp::first(false))),
            };
            return Err(Error::CannotRebuild { problem, reason: reason.to_owned() });
        };
        let was_ours = outbox.is_some_and(|outbox| head.is_known_to(&outbox));
        if !head.has_stopped && !was_ours && !self.has_fallen_silent(&head)? {
            return Ok(Plan::Wait);
        }
        match self.ask(|ledger| ledger.entry())? {
            Some((now, body)) if Head::parse(&now)? == head => {
                Ok(Plan::Rebuild { head, entry: Entry::parse(&body)?.into(), problem })
            }
            Some(_) => Ok(Plan::Wait),
            None => {
                let reason = "which has deleted the pipeline's last record in `weir_ledger`".to_owned();
                Err(Error::CannotRebuild { problem, reason })
            }
        }
    }

    /// None if another process was quicker.
    pub fn take(
        &self,
        vacancy: Vacancy,
        start: Result<Checkpoint, Stamp>,
    ) -> Result<Option<Checkpoints>, Error> {
        let lease =
            if self.setup.config.checkpoint_in_background { Checkpoints::LEASE } else { Lease::ENDLESS };
        Ok(self.succession.take(vacancy, start, lease)?)
    }

    fn resume_without_ledger(&mut self, found: Checkpoint) -> Result<Plan, Error> {
        let own = found.stamp();
        let is_known =
            |last: &Stamp| last.state == own.state && (last.number < own.number || last.nonce == own.nonce);
        // A state that began after an upgrade has nothing to do with what was there before.
        let former = if found.format() < 4 { self.ask(|ledger| ledger.former_stamp())? } else { None };
        if former.is_some_and(|last| !is_known(&last)) {
            let location = self.succession.location();
            return Err(Error::CannotRebuild {
                problem: format!("the state in {location} is not the one that has written last"),
                reason: "where an earlier version of Weir has written its results".to_owned(),
            });
        }
        Ok(Plan::Resume(found.into()))
    }

    /// Waits a moment if not.
    fn has_fallen_silent(&mut self, head: &Head) -> Result<bool, Error> {
        let wall_ns = self.setup.retries.wall.now_ns();
        let has_moved = self.watched.take_if(|(watched, _)| watched != head).is_some();
        let (_, since_ns) = self.watched.get_or_insert_with(|| (head.clone(), wall_ns));
        if wall_ns - *since_ns >= SILENCE_NS {
            return Ok(true);
        }
        self.stand_by(has_moved, " with another state".to_owned()).map(|()| false)
    }

    fn stand_by(&self, is_leader_known_to_live: bool, place: String) -> Result<(), Error> {
        let Setup { config, retries, .. } = self.setup;
        if config.arrival != Arrival::Live || config.recovery == Recovery::StartOver {
            if is_leader_known_to_live {
                return Err(Error::InUse(place));
            }
        } else if std::mem::replace(&mut retries.monitor.stats().phase, Phase::Standby) != Phase::Standby {
            tracing::info!(
                pipeline = config.name,
                "standing by for the process that has been running it{place}"
            );
        }
        retries.pause(LOOK_INTERVAL, "the leader")
    }

    fn ask<T>(&mut self, mut question: impl FnMut(&mut dyn Ledger) -> Result<T, Fault>) -> Result<T, Error> {
        self.setup.retries.retry(LEDGER_SERVICE, || question(self.ledger.as_mut()))
    }
}
