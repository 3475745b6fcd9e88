//! A job's side of the commit: it hands over snapshots, and waits when the outbox is full or it ends.

use std::collections::BTreeMap;
use std::sync::Arc;

use weir_state::Checkpoints;

use super::clerk::{self, Clerk};
use super::courier::{Courier, Round};
use super::crew::{Bell, Crew};
use super::desk::{Commit, Desk, Ending, Papers};
use super::mirror_courier::MirrorCourier;
use super::offset_clerk::OffsetClerk;
use super::outbox::Outbox;
use super::outputs::Route;
use super::saver::{Renewer, Saver};
use crate::error::Error;
use crate::ledger::{Ledger, OffsetLog};
use crate::retry::RetryPolicy;
use crate::wiring::{Arrival, Config};

/// A job that is asked to stop delivers for up to this long. The rest waits in its checkpoint.
const LAST_DELIVERIES_NS: i64 = 5_000_000_000;

pub(crate) struct Commits {
    desk: Arc<Desk>,
    crew: Crew,
    config: Config,
    /// The source tables whose offsets are committed.
    logged: Vec<String>,
}

/// Where a job's rows and progress go.
pub(crate) struct Services {
    /// By sink table.
    pub routes: BTreeMap<String, Route>,
    pub ledger: Box<dyn Ledger>,
    /// By source table, like the next.
    pub offset_logs: BTreeMap<String, Box<dyn OffsetLog>>,
    pub look_backs: BTreeMap<String, Option<i64>>,
}

impl Commits {
    /// Keeps the lease from now on.
    pub fn start(
        checkpoints: Checkpoints,
        has_ledger: bool,
        config: &Config,
        retries: &RetryPolicy,
    ) -> Result<Self, Error> {
        let outbox = Outbox::new(checkpoints.latest().stamp().clone(), Default::default());
        let desk = Arc::new(Desk::new(checkpoints, outbox, retries.clone()));
        desk.papers().has_ledger = has_ledger;
        let mut crew = Crew::new(Arc::clone(&desk.signals), retries.clone(), config.checkpoint_in_background);
        crew.hire(Saver(Arc::clone(&desk)), Bell::default())?;
        let renewer = Renewer { desk: Arc::clone(&desk), keeps_lease: config.checkpoint_in_background };
        crew.hire(renewer, Bell::default())?;
        retries.monitor.stats().outbox_limit_bytes = config.outbox_limit_bytes;
        Ok(Self { desk, crew, config: config.clone(), logged: Vec::new() })
    }

    /// Delivers `outbox`, and all later rows, once the next checkpoint is saved.
    pub fn deliver(&mut self, mut outbox: Outbox, services: Services) -> Result<(), Error> {
        let desk = &self.desk;
        outbox.serve(services.routes.keys())?;
        // The rows to come may have other columns.
        outbox.seal(|_| true);
        outbox.writers.push(desk.id.clone());
        desk.amend(|own| *own = outbox);
        let has_beat = self.config.checkpoint_in_background;
        self.crew.hire(
            Clerk::new(Arc::clone(desk), services.ledger, services.look_backs, has_beat),
            Bell::default(),
        )?;
        for (table, route) in services.routes {
            let round = Round {
                desk: Arc::clone(desk),
                table,
                outlasts_refusals: self.config.arrival == Arrival::Live,
            };
            match route {
                Route::Committed { committer, keyed_schema } => {
                    self.crew.hire(Courier { round, committer, keyed_schema }, Bell::default())?;
                }
                Route::Mirrored { mirror, schema, early } => {
                    let bell = early.bell.clone();
                    self.crew.hire(MirrorCourier::new(round, mirror, schema, early), bell)?;
                }
            }
        }
        for (table, log) in services.offset_logs {
            self.logged.push(table.clone());
            self.crew.hire(OffsetClerk::new(Arc::clone(desk), table, log), Bell::default())?;
        }
        Ok(())
    }

    /// Fails if the commit has.
    pub fn tend(&mut self) -> Result<(), Error> {
        self.crew.tend()
    }

    /// Whether the last checkpoint is saved.
    pub fn is_ready(&mut self, wait: bool) -> Result<bool, Error> {
        self.crew.tend()?;
        while wait && self.desk.papers().is_saving {
            self.crew.wait()?;
        }
        Ok(!self.desk.papers().is_saving)
    }

    /// Call only when ready.
    pub fn submit(&mut self, commit: Commit) -> Result<(), Error> {
        {
            let mut papers = self.desk.papers();
            (papers.commit, papers.is_saving) = (Some(commit), true);
        }
        self.desk.signals.ring_all();
        self.crew.tend()
    }

    /// Returns once the outbox is below its limit, or the job is asked to stop.
    pub fn await_room(&mut self) -> Result<(), Error> {
        let RetryPolicy { pipeline, monitor, .. } = self.desk.retries.clone();
        if monitor.stats().is_outbox_full() {
            tracing::warn!(pipeline, "the outbox is full, so nothing is read until a sink catches up");
        }
        while monitor.stats().is_outbox_full() && !monitor.is_stopping() {
            self.crew.wait()?;
        }
        Ok(())
    }

    /// Delivers what is left, and leaves the state to a standby. Fails if it was asked to stop before that was done.
    pub fn finish(&mut self) -> Result<(), Error> {
        self.is_ready(true)?;
        let undelivered = self.await_services(Ending::Draining)?;
        if !undelivered.iter().any(|service| service == clerk::SERVICE) {
            self.await_services(Ending::Signing)?;
        }
        self.crew.dismiss();
        self.desk.checkpoints().release()?;
        if undelivered.is_empty() { Ok(()) } else { Err(Error::Interrupted(undelivered.join(", "))) }
    }

    /// Gives up a state that is damaged, so that the next leader rebuilds it. Returns false, and leaves it
    /// alone, unless the ledger is known to allow that.
    pub fn discard(&mut self) -> bool {
        self.crew.dismiss();
        if !self.desk.papers().has_ledger {
            return false;
        }
        // If its folder is gone, there is nothing to discard.
        drop(self.desk.checkpoints().discard());
        true
    }

    pub fn is_superseded(&self) -> bool {
        self.desk.checkpoints().is_superseded()
    }

    /// Returns those that it has given up on, since the job was asked to stop.
    fn await_services(&mut self, ending: Ending) -> Result<Vec<String>, Error> {
        self.desk.papers().ending = Some(ending);
        self.desk.signals.ring_all();
        self.crew.tend()?;
        let monitor = Arc::clone(&self.desk.retries.monitor);
        let mut stopped_at_ns = None;
        loop {
            let (awaited, has_news) = {
                let papers = self.desk.papers();
                (self.awaited(&papers), papers.has_news)
            };
            if awaited.is_empty() && !has_news {
                return Ok(awaited);
            } else if monitor.is_stopping() {
                let waited_ns = self.desk.now_ns() - *stopped_at_ns.get_or_insert(self.desk.now_ns());
                let is_down =
                    |service: &str| monitor.stats().services.get(service).is_some_and(|of| of.down.is_some());
                let is_hopeless = is_down(clerk::SERVICE) || awaited.iter().all(|service| is_down(service));
                if is_hopeless && !has_news || waited_ns >= LAST_DELIVERIES_NS {
                    return Ok(awaited);
                }
            }
            self.crew.wait()?;
        }
    }

    fn awaited(&self, papers: &Papers) -> Vec<String> {
        match papers.ending {
            Some(Ending::Signing) => vec![clerk::SERVICE.to_owned()],
            Some(Ending::Signed) => Vec::new(),
            _ => {
                let sinks = papers.outbox.queues.iter().filter(|(_, queue)| !queue.is_empty());
                let sources = self.logged.iter().filter(|table| OffsetClerk::due(papers, table).is_some());
                let sources = sources.map(|table| OffsetClerk::service_of(table));
                sinks.map(|(table, _)| table.clone()).chain(sources).collect()
            }
        }
    }
}

impl Drop for Commits {
    fn drop(&mut self) {
        self.desk.lease.give_up();
        self.crew.dismiss();
    }
}
