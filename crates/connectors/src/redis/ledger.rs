//! What one process knows of whether Redis has all of a sink's rows.

use std::sync::LazyLock;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use redis::{Cmd, FromRedisValue, RedisResult, Value};
use weir_engine::Stamp;

use super::address::Address;
use super::fence::{Deadline, Fenced};
use super::options::SinkOptions;
use super::receipts::Receipts;
use super::writer::Session;

/// Braces would choose the slot.
const NOT_IN_NAMES: &AsciiSet = &CONTROLS.add(b'{').add(b'}').add(b':').add(b'%');
/// For how long readers wait for a sink that has fallen silent while it was refilling.
const REFILL_NOTE_MS: i64 = 10_000;

static NOTE_REFILL: LazyLock<Fenced> = LazyLock::new(|| Fenced::new(include_str!("refill.lua")));

pub(super) struct Ledger {
    /// What the keys of its receipts start with.
    name: String,
    refill_marker: String,
    refill_request: String,
    /// What that key held at the last look.
    last_request: Option<Vec<u8>>,
    knowledge: Knowledge,
}

enum Knowledge {
    /// This process has neither asked nor written.
    None,
    Whole(Receipts),
    /// Everything is being written again, and has not been vouched for yet.
    Refilling(Receipts),
    Lost,
}

impl Ledger {
    pub fn new(options: &SinkOptions, pipeline_id: &str) -> Self {
        let [pipeline, table] =
            [pipeline_id, &options.table].map(|name| utf8_percent_encode(name, NOT_IN_NAMES));
        Self {
            name: format!("lifted:receipt:v1:{pipeline}:{table}"),
            refill_marker: Address::refill_marker(options.key_family()),
            refill_request: Address::refill_request(options.key_family()),
            last_request: None,
            knowledge: Knowledge::None,
        }
    }

    /// Writes nothing, and so needs no lease.
    pub fn is_whole(&mut self, session: &mut Session, delivered: &Stamp) -> RedisResult<bool> {
        session.refresh_shards()?;
        let keys = session.shards.key_on_each(&self.name);
        let get = |key: &String| redis::cmd("GET").arg(key).take();
        let mut stored = session.run(keys.iter().chain([&self.refill_request]).map(get).collect())?;
        let request: Option<Vec<u8>> = stored.pop().flatten();
        let is_asked_to_refill = request.is_some() && request != self.last_request;
        self.last_request = request;
        let whole = match std::mem::replace(&mut self.knowledge, Knowledge::Lost) {
            Knowledge::None if delivered.number == 0 => Some(Receipts::new(keys.clone())),
            Knowledge::None => Receipts::resume(keys.clone(), &stored, delivered),
            Knowledge::Whole(_) if is_asked_to_refill => None,
            Knowledge::Whole(receipts) if receipts.are_at(&keys) && receipts.are_among(&stored) => {
                Some(receipts)
            }
            _ => None,
        };
        let is_whole = whole.is_some();
        self.knowledge = whole.map_or_else(|| Knowledge::Refilling(Receipts::new(keys)), Knowledge::Whole);
        Ok(is_whole)
    }

    /// Runs `scripts` with a receipt behind them, and returns their answers.
    pub fn write(
        &mut self,
        session: &mut Session,
        scripts: Vec<Cmd>,
        deadlines: &[Deadline],
    ) -> RedisResult<Vec<Vec<String>>> {
        // Otherwise a flush in the middle of the first write would go unnoticed.
        if self.receipts(session).is_some_and(|receipts| !receipts.has_begun()) {
            self.send(session, Vec::new(), None, deadlines)?;
        }
        let mut commands = Vec::new();
        if let Knowledge::Refilling(_) = self.knowledge {
            commands.push(self.refill_note(session, Some(REFILL_NOTE_MS), deadlines));
        }
        let notes = commands.len();
        commands.extend(scripts);
        let answers = self.send(session, commands, None, deadlines)?;
        answers.into_iter().skip(notes).map(|answer| Ok(Vec::from_redis_value(answer)?)).collect()
    }

    pub fn vouch(
        &mut self,
        session: &mut Session,
        delivered: &Stamp,
        deadlines: &[Deadline],
    ) -> RedisResult<()> {
        self.send(session, Vec::new(), Some(delivered), deadlines)?;
        if let Knowledge::Refilling(_) = self.knowledge {
            session.run::<()>(vec![self.refill_note(session, None, deadlines)])?;
        }
        self.knowledge = match std::mem::replace(&mut self.knowledge, Knowledge::Lost) {
            Knowledge::Refilling(receipts) => Knowledge::Whole(receipts),
            other => other,
        };
        Ok(())
    }

    /// In one pipeline, so that no failover can come between the commands and their receipt.
    fn send(
        &mut self,
        session: &mut Session,
        mut commands: Vec<Cmd>,
        vouched: Option<&Stamp>,
        deadlines: &[Deadline],
    ) -> RedisResult<Vec<Value>> {
        let own = commands.len();
        let mut receipts = self.receipts(session);
        commands.extend(receipts.iter_mut().flat_map(|receipts| receipts.next(vouched, deadlines)));
        let mut answers: Vec<Value> = session.run(commands)?;
        let is_unbroken = answers.drain(own..).all(|answer| answer == Value::Int(1));
        match receipts {
            Some(receipts) if is_unbroken => receipts.confirm(),
            _ => self.knowledge = Knowledge::Lost,
        }
        Ok(answers)
    }

    /// None if they prove nothing, as when the shards have changed.
    fn receipts(&mut self, session: &Session) -> Option<&mut Receipts> {
        let (Knowledge::Whole(receipts) | Knowledge::Refilling(receipts)) = &mut self.knowledge else {
            return None;
        };
        receipts.are_at(&session.shards.key_on_each(&self.name)).then_some(receipts)
    }

    fn refill_note(&self, session: &Session, holds_ms: Option<i64>, deadlines: &[Deadline]) -> Cmd {
        let deadline = deadlines[session.shards.number_of(&self.refill_marker)];
        let mut command = NOTE_REFILL.command(std::slice::from_ref(&self.refill_marker), deadline);
        command.arg(&self.name).arg(holds_ms);
        command
    }
}
