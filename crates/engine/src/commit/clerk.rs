//! The errand that announces parcels in the ledger, which lets them be delivered.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::crew::{Errand, Turn};
use super::desk::{Desk, Ending, Published};
use super::entry::{Entry, Head};
use super::outbox::Outbox;
use crate::error::Error;
use crate::ledger::Ledger;

pub(crate) const SERVICE: &str = "kafka";
/// Often enough for a process with another state to see that this one lives.
const BEAT: Duration = Duration::from_secs(2);

pub(super) struct Clerk {
    desk: Arc<Desk>,
    ledger: Box<dyn Ledger>,
    look_backs: BTreeMap<String, Option<i64>>,
    /// Otherwise it writes whenever there are news, and only then.
    has_beat: bool,
    is_claimed: bool,
    beat: u64,
    written: Option<(Arc<Published>, i64)>,
}

impl Clerk {
    pub fn new(
        desk: Arc<Desk>,
        ledger: Box<dyn Ledger>,
        look_backs: BTreeMap<String, Option<i64>>,
        has_beat: bool,
    ) -> Self {
        Self { desk, ledger, look_backs, has_beat, is_claimed: false, beat: 0, written: None }
    }

    /// How long `published` can wait.
    fn patience(&self, published: &Arc<Published>) -> Duration {
        let Some((written, at_ns)) = &self.written else { return Duration::ZERO };
        let is_news = !Arc::ptr_eq(written, published);
        let papers = self.desk.papers();
        let is_awaited = papers.outbox.holds_up_a_sink();
        if is_news && (is_awaited || !self.has_beat)
            || papers.ending == Some(Ending::Signing)
            || self.desk.lease.left().is_none()
        {
            Duration::ZERO
        } else if self.has_beat {
            BEAT.saturating_sub(Duration::from_nanos(self.desk.now_ns().abs_diff(*at_ns)))
        } else {
            BEAT
        }
    }

    fn claim(&mut self, outbox: &Outbox) -> Result<(), Error> {
        let check = |head: Option<String>| match head.as_deref().map(Head::parse).transpose()? {
            Some(head) if !head.is_known_to(outbox) => Err(Error::Overtaken),
            _ => Ok(()),
        };
        if outbox.stamp.takes_over {
            self.ledger.claim()?;
            return Ok(());
        }
        // A first look, so that a process that has been overtaken does not fence the rightful one.
        check(self.ledger.head()?)?;
        check(self.ledger.claim()?)
    }

    fn write(&mut self, published: &Published, has_stopped: bool) -> Result<Entry, Error> {
        let Published { outbox, progress } = published;
        if !std::mem::take(&mut self.is_claimed) {
            self.claim(outbox)?;
        }
        self.beat += 1;
        let head = Head::new(&self.desk.id, self.beat, has_stopped, &outbox.stamp);
        let entry = Entry::of(outbox, progress, &self.look_backs);
        let unwritable = |error| Error::Ledger(format!("cannot be written: {error}"));
        let head = serde_json::to_string(&head).map_err(unwritable)?;
        let body = serde_json::to_vec(&entry).map_err(unwritable)?;
        self.desk.retries.timed(SERVICE, || self.ledger.write(&head, &body))?;
        self.is_claimed = true;
        Ok(entry)
    }
}

impl Errand for Clerk {
    fn service(&self) -> &str {
        SERVICE
    }

    fn turn(&mut self) -> Result<Turn, Error> {
        let desk = Arc::clone(&self.desk);
        let (published, ending) = {
            let papers = desk.papers();
            (papers.published.clone(), papers.ending)
        };
        let may_write = desk.lease.is_current() && ending != Some(Ending::Signed);
        let Some(published) = published.filter(|_| may_write) else { return Ok(Turn::Rests(BEAT)) };
        let patience = self.patience(&published);
        if !patience.is_zero() {
            return Ok(Turn::Rests(patience));
        }
        let has_stopped = ending == Some(Ending::Signing);
        let entry = desk.lease.confirm(|| self.write(&published, has_stopped))?;
        self.written = Some((published, desk.now_ns()));

        let mut papers = desk.papers();
        for (table, cursor) in &entry.cursors {
            if let Some(next) = papers.outbox.queue(table).parcels.front_mut() {
                next.is_announced = cursor.parcels.first() == Some(&next.end);
            }
        }
        papers.has_ledger = true;
        papers.outbox.writers = vec![desk.id.clone()];
        papers.has_news |= std::mem::take(&mut papers.outbox.stamp.takes_over);
        if has_stopped {
            papers.ending = Some(Ending::Signed);
        }
        drop(papers);
        desk.signals.ring_all();
        Ok(Turn::Worked)
    }
}
