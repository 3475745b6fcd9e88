//! The steps that restore the slots of a Redis. Any number of servers may take them at once.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use redis::{Cmd, RedisResult};
use weir_connectors::redis::{Address, Connection, Shards, Slot};

use super::history::Entry;
use crate::store::{MARK, after_mark, mark_key};

/// Keeps each script short, since Redis does nothing else meanwhile.
const KEYS_PER_SCRIPT: usize = 256;
/// Keeps a pipeline's bytes, and the wait for its first reply, small.
const SCRIPTS_PER_PIPELINE: usize = 1024;

static STATE: LazyLock<String> = LazyLock::new(|| after_mark("return state or ''"));
static PERMISSIONS: LazyLock<String> = LazyLock::new(|| after_mark("return server and may('WAIT', 0, 0)"));
static BEGIN: LazyLock<String> = LazyLock::new(|| after_mark(include_str!("begin.lua")));
static LIFT: LazyLock<String> = LazyLock::new(|| after_mark(include_str!("lift.lua")));
static HOLD: LazyLock<String> = LazyLock::new(|| after_mark(include_str!("hold.lua")));
static FINISH: LazyLock<String> = LazyLock::new(|| after_mark(include_str!("finish.lua")));

/// The state of one mark on each shard, or nothing where there is none that counts.
pub fn sample_states(connection: &mut Connection, shards: &Shards) -> RedisResult<Vec<String>> {
    connection.run(shards.key_on_each(MARK).into_iter().map(|key| call(&STATE, vec![key])).collect())
}

/// Whether this user may ask a server who it is, and wait for its replicas.
pub fn sees_replication(connection: &mut Connection) -> RedisResult<bool> {
    Ok(connection.run::<bool>(vec![call(&PERMISSIONS, vec![mark_key(None)])])? == [true])
}

/// The slots that are not restored, with their marks. In no order, so that each pipeline keeps every
/// shard busy.
pub struct Unrestored {
    marks: HashMap<Option<Slot>, String>,
    has_slots: bool,
}

impl Unrestored {
    /// With `was_restored`, a missing mark is a loss and no sign of a new installation.
    pub fn find(connection: &mut Connection, shards: &Shards, was_restored: bool) -> RedisResult<Self> {
        let has_slots = shards.has_slots();
        let slots: HashSet<_> = if has_slots { Slot::all().map(Some).collect() } else { [None].into() };
        let token = rand::random::<u64>();
        let begin = |&slot| call(&BEGIN, vec![mark_key(slot)]).arg(token).arg(was_restored).take();
        let marks: Vec<Option<String>> = run(connection, slots.iter().map(begin))?;
        let marks = slots.iter().zip(marks).filter_map(|(&slot, mark)| Some((slot, mark?))).collect();
        Ok(Self { marks, has_slots })
    }

    pub fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    pub fn any_is(&self, state: &str) -> bool {
        self.marks.values().any(|mark| mark.starts_with(state))
    }

    /// Says whether any lifted key had to be deleted.
    pub fn lift(&self, connection: &mut Connection, entries: &[Entry]) -> RedisResult<bool> {
        Ok(self.put_back(connection, &LIFT, entries)?.iter().any(|&deleted| deleted > 0))
    }

    pub fn hold(&self, connection: &mut Connection, entries: &[Entry]) -> RedisResult<()> {
        self.put_back(connection, &HOLD, entries).map(drop)
    }

    /// Leaves out any slot that has been lost again meanwhile.
    pub fn finish(&self, connection: &mut Connection, state: &str) -> RedisResult<()> {
        let finish = |(&slot, mark)| call(&FINISH, vec![mark_key(slot)]).arg(mark).arg(state).take();
        run::<()>(connection, self.marks.iter().map(finish)).map(drop)
    }

    fn put_back(
        &self,
        connection: &mut Connection,
        script: &str,
        entries: &[Entry],
    ) -> RedisResult<Vec<u64>> {
        let mut by_slot: HashMap<Option<Slot>, Vec<&Entry>> = HashMap::new();
        for entry in entries {
            by_slot.entry(self.has_slots.then(|| Slot::of(&entry.key))).or_default().push(entry);
        }
        by_slot.retain(|slot, _| self.marks.contains_key(slot));
        let command = |slot, entries: &[&Entry]| {
            let pairs =
                entries.iter().flat_map(|entry| [entry.key.clone(), Address::lift_marker(&entry.key)]);
            let mut command = call(script, [mark_key(slot)].into_iter().chain(pairs).collect());
            for entry in entries {
                command.arg(&entry.arguments);
            }
            command
        };
        let commands = by_slot.iter().flat_map(|(&slot, entries)| {
            entries.chunks(KEYS_PER_SCRIPT).map(move |chunk| command(slot, chunk))
        });
        run(connection, commands)
    }
}

fn call(script: &str, keys: Vec<String>) -> Cmd {
    redis::cmd("EVAL").arg(script).arg(keys.len()).arg(keys).take()
}

fn run<T: redis::FromRedisValue>(
    connection: &mut Connection,
    commands: impl Iterator<Item = Cmd>,
) -> RedisResult<Vec<T>> {
    let (mut commands, mut replies) = (commands.peekable(), Vec::new());
    while commands.peek().is_some() {
        replies.extend(connection.run(commands.by_ref().take(SCRIPTS_PER_PIPELINE).collect())?);
    }
    Ok(replies)
}
