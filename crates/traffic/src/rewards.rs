//! Users who claim rewards at a person's pace, a farm of accounts and a script.

use rand::Rng;

use crate::plot::{Plot, World};
use crate::random::{Dice, pick, scramble};
use crate::schedule::Beat;
use crate::text::{JsonClock, decimal, line};
use crate::{Event, Incident};

const TAGS: [&str; 4] = ["live", "video", "read", "checkin"];
/// In minor units.
const AMOUNTS: [u64; 6] = [10, 50, 100, 200, 500, 1000];
/// A prime, so stepping by it visits every user before any comes round again.
const STRIDE: u64 = (1 << 61) - 1;

const FARM_DEVICE: &str = "device-farm";
const FARM_USERS: u64 = 12;
const FARM_S: u32 = 24;
const SCRIPT_CLAIMS: u64 = 80;
const SCRIPT_AMOUNT: u64 = 20_000;
const SCRIPT_S: u32 = 30;

pub(crate) struct Rewards {
    users: u64,
    /// Users claim in turn. Drawn at random, some would claim twice in a minute by chance.
    turn: u64,
    script_user: u64,
    next_op: u64,
    /// The background's latest claim, which a client may send again.
    latest: Option<Claim>,
    clock: JsonClock,
}

#[derive(Clone, Copy)]
struct Claim {
    owner: Owner,
    tag: &'static str,
    op: u64,
    amount: u64,
}

#[derive(Clone, Copy)]
enum Owner {
    User(u64),
    FarmAccount(u64),
}

impl Rewards {
    pub fn new(users: u64, dice: &mut Dice) -> Self {
        Self {
            users,
            turn: dice.random::<u32>().into(),
            script_user: dice.random_range(1..=users),
            // Streams of different seeds in one topic must not pass for each other's retries.
            next_op: dice.random::<u32>().into(),
            latest: None,
            clock: JsonClock::new(),
        }
    }

    fn claim(&mut self, owner: Owner, tag: &'static str, amount: u64) -> Claim {
        self.next_op = self.next_op.wrapping_add(1);
        Claim { owner, tag, op: self.next_op, amount }
    }

    fn next_in_turn(&mut self, dice: &mut Dice) -> Claim {
        self.turn = self.turn.wrapping_add(1);
        let user = (u128::from(self.turn) * u128::from(STRIDE) % u128::from(self.users)) as u64;
        // A new tag each round keeps the claims innocent at higher rates too.
        let round = self.turn / self.users;
        let tag = TAGS[scramble(user).wrapping_add(round) as usize % TAGS.len()];
        self.claim(Owner::User(user + 1), tag, pick(dice, &AMOUNTS))
    }

    fn farm(&mut self, _: &mut Dice, beat: Beat) -> Event {
        let claim = self.claim(Owner::FarmAccount(beat.step + 1), "signup", 1000);
        self.record(beat, claim)
    }

    fn script(&mut self, _: &mut Dice, beat: Beat) -> Event {
        let claim = self.claim(Owner::User(self.script_user), "invite", SCRIPT_AMOUNT);
        self.record(beat, claim)
    }

    fn record(&mut self, Beat { time_ms, .. }: Beat, claim: Claim) -> Event {
        let (key, device) = match claim.owner {
            Owner::User(user) => (format!("user-{user}"), format!("device-{user}")),
            Owner::FarmAccount(number) => (format!("user-farm-{number}"), FARM_DEVICE.into()),
        };
        let (ts, tag, op, amount) = (self.clock.at(time_ms), claim.tag, claim.op, claim.amount);
        let line = line(format_args!(
            r#"{{"ts":"{ts}","tag":"{tag}","op_id":"op-{op}","user_id":"{key}","amount":{amount},"device_id":"{device}"}}"#
        ));
        Event { time_ms, key, line }
    }
}

impl World for Rewards {
    fn background(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        let retry = self.latest.filter(|_| dice.random_ratio(2, 100));
        let claim = retry.unwrap_or_else(|| self.next_in_turn(dice));
        self.latest = Some(claim);
        self.record(beat, claim)
    }

    fn plots(&self) -> Vec<Plot<Self>> {
        let user = format!("user-{}", self.script_user);
        let total = decimal(SCRIPT_CLAIMS * SCRIPT_AMOUNT, 2);
        let farm = Plot {
            incident: Incident {
                title: "Reward farm",
                story: format!(
                    "{FARM_USERS} new accounts claim the signup reward from {FARM_DEVICE} \
                     in {FARM_S} s."
                ),
                result: "risk_alerts",
                subject: FARM_DEVICE.into(),
            },
            start_s: 5,
            duration_s: FARM_S,
            events: FARM_USERS,
            write: Self::farm,
        };
        let script = Plot {
            incident: Incident {
                title: "Reward script",
                story: format!(
                    "A script claims the invite reward for {user} {SCRIPT_CLAIMS} times \
                     in {SCRIPT_S} s, {total} in all."
                ),
                result: "risk_alerts",
                subject: user,
            },
            start_s: 15,
            duration_s: SCRIPT_S,
            events: SCRIPT_CLAIMS,
            write: Self::script,
        };
        vec![farm, script]
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use crate::Stream;
    use crate::testing::{group, integer, rows};

    const DAILY_CAP: i64 = 1_440_000;

    fn too_frequent(claims: &[&Value]) -> bool {
        group(claims.iter().copied(), "tag").values().any(|claims| {
            claims.windows(2).any(|pair| {
                pair[0]["op_id"] != pair[1]["op_id"]
                    && integer(pair[1], "ts") - integer(pair[0], "ts") <= 60_000
            })
        })
    }

    fn earned(claims: &[&Value]) -> i64 {
        let claims = group(claims.iter().copied(), "op_id");
        claims.values().map(|sent| integer(sent[0], "amount")).sum()
    }

    #[test]
    fn the_background_is_innocent() {
        let (rows, _) = rows(Stream::Rewards, 3600, false);
        let users = group(&rows, "user_id");
        assert_eq!(users.len(), 10_000);
        for claims in users.values() {
            assert!(!too_frequent(claims));
            assert!(24 * earned(claims) < DAILY_CAP);
        }
        for claims in group(&rows, "device_id").into_values() {
            assert_eq!(group(claims, "user_id").len(), 1);
        }
        let retries = rows.len() - group(&rows, "op_id").len();
        assert!(retries > 0 && retries < rows.len() / 20);
    }

    #[test]
    fn the_farm_and_the_script_break_their_rules() {
        let (rows, incidents) = rows(Stream::Rewards, 120, true);
        let farm = &group(&rows, "device_id")[&*incidents[0].subject];
        assert!(group(farm.iter().copied(), "user_id").len() > 5);
        for (user, claims) in group(&rows, "user_id") {
            let scripted = user == incidents[1].subject;
            assert_eq!(too_frequent(&claims), scripted);
            assert_eq!(earned(&claims) > DAILY_CAP, scripted);
        }
    }
}
