//! Users who log in from where they live, a stolen account and a password spray.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use rand::Rng;

use crate::plot::{Plot, World};
use crate::random::{Dice, scramble};
use crate::schedule::Beat;
use crate::text::{JsonClock, line, private_address};
use crate::{Event, Incident};

/// A name, a latitude and a longitude, as text because floats print slowly.
type Place = (&'static str, &'static str, &'static str);

const HOMES: [Place; 8] = [
    ("Beijing", "39.9", "116.4"),
    ("Berlin", "52.52", "13.4"),
    ("Lagos", "6.52", "3.38"),
    ("London", "51.51", "-0.13"),
    ("Mumbai", "19.08", "72.88"),
    ("New York", "40.71", "-74.01"),
    ("Santiago", "-33.45", "-70.67"),
    ("Tokyo", "35.68", "139.69"),
];
/// Thousands of kilometres from every home.
const FAR_AWAY: Place = ("Sydney", "-33.87", "151.21");

const THIEF: Ipv4Addr = Ipv4Addr::new(203, 0, 113, 66);
const GUESSES: u64 = 14;
const SPRAYER: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 23);
const SPRAYED_USERS: u64 = 40;
const SPRAY_S: u32 = 20;

pub(crate) struct Accounts {
    users: u64,
    victim: u64,
    clock: JsonClock,
}

struct Login {
    user: u64,
    ip: IpAddr,
    success: bool,
    place: Option<Place>,
}

impl Login {
    fn at_home(user: u64) -> Self {
        Self { user, ip: private_address(user).into(), success: true, place: Some(home(user)) }
    }
}

impl Accounts {
    pub fn new(users: u64, dice: &mut Dice) -> Self {
        Self { users, victim: dice.random_range(1..=users), clock: JsonClock::new() }
    }

    fn theft(&mut self, _: &mut Dice, beat: Beat) -> Event {
        let login = match beat.step {
            // Travel needs a login to travel from.
            0 => Login::at_home(self.victim),
            step => {
                Login { user: self.victim, ip: THIEF.into(), success: step > GUESSES, place: Some(FAR_AWAY) }
            }
        };
        self.record(beat, login)
    }

    fn spray(&mut self, _: &mut Dice, beat: Beat) -> Event {
        let login = Login { user: beat.step + 1, ip: SPRAYER.into(), success: false, place: None };
        self.record(beat, login)
    }

    fn record(&mut self, Beat { time_ms, .. }: Beat, login: Login) -> Event {
        let key = format!("user-{}", login.user);
        let (ts, place) = (self.clock.at(time_ms), place_fields(login.place));
        let Login { ip, success, .. } = login;
        let line =
            line(format_args!(r#"{{"ts":"{ts}","user_id":"{key}","ip":"{ip}","success":{success}{place}}}"#));
        Event { time_ms, key, line }
    }
}

impl World for Accounts {
    fn background(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        let mut login = Login::at_home(dice.random_range(1..=self.users));
        login.success = !dice.random_ratio(3, 100);
        if login.user.is_multiple_of(2) && dice.random() {
            login.ip = phone(login.user, dice).into();
        }
        // A geolocation database does not know every address.
        if dice.random_ratio(2, 100) {
            login.place = None;
        }
        self.record(beat, login)
    }

    fn plots(&self) -> Vec<Plot<Self>> {
        let victim = format!("user-{}", self.victim);
        let (home, far_away) = (home(self.victim).0, FAR_AWAY.0);
        let theft = Plot {
            incident: Incident {
                title: "Stolen account",
                story: format!(
                    "Just after {victim} logs in from {home}, {THIEF} in {far_away} \
                     gets the password wrong {GUESSES} times and then right."
                ),
                result: "login_alerts",
                subject: victim,
            },
            start_s: 5,
            duration_s: 20,
            events: GUESSES + 2,
            write: Self::theft,
        };
        let spray = Plot {
            incident: Incident {
                title: "Password spray",
                story: format!(
                    "{SPRAYER} tries a wrong password on {SPRAYED_USERS} accounts in {SPRAY_S} s."
                ),
                result: "login_alerts",
                subject: SPRAYER.to_string(),
            },
            start_s: 25,
            duration_s: SPRAY_S,
            events: SPRAYED_USERS,
            write: Self::spray,
        };
        vec![theft, spray]
    }
}

fn home(user: u64) -> Place {
    HOMES[(scramble(user) % HOMES.len() as u64) as usize]
}

/// A phone keeps its /64 and rotates the low half.
fn phone(user: u64, dice: &mut Dice) -> Ipv6Addr {
    let network = 0x2001_0db8 << 32 | u128::from(user as u32);
    Ipv6Addr::from_bits(network << 64 | u128::from(dice.random::<u64>()))
}

fn place_fields(place: Option<Place>) -> impl Display {
    fmt::from_fn(move |f| match place {
        Some((name, lat, lon)) => write!(f, r#","location":"{name}","lat":{lat},"lon":{lon}"#),
        None => Ok(()),
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use serde_json::Value;

    use super::*;
    use crate::Stream;
    use crate::testing::{group, integer, rows};

    fn network(row: &Value) -> u128 {
        match row["ip"].as_str().unwrap().parse().unwrap() {
            IpAddr::V4(ip) => ip.to_bits().into(),
            IpAddr::V6(ip) => ip.to_bits() >> 64,
        }
    }

    #[test]
    fn the_background_is_innocent() {
        let (rows, _) = rows(Stream::Logins, 900, false);
        let mut networks_seen = HashSet::new();
        for logins in group(&rows, "user_id").values() {
            let networks: HashSet<_> = logins.iter().map(|row| network(row)).collect();
            assert!(networks.len() <= 2);
            assert!(networks.iter().all(|&own| networks_seen.insert(own)));
            assert!(group(logins.iter().copied(), "location").len() <= 1);
            assert!(logins.iter().filter(|row| row["success"] == false).count() < 10);
        }
        assert!(rows.iter().any(|row| row["success"] == false));
    }

    #[test]
    fn the_thief_fails_then_succeeds_far_from_the_owner() {
        let (rows, incidents) = rows(Stream::Logins, 120, true);
        let victim = &group(&rows, "user_id")[&*incidents[0].subject];
        let thief = &group(victim.iter().copied(), "ip")["203.0.113.66"];
        let (entry, guesses) = thief.split_last().unwrap();
        assert!(guesses.len() >= 10 && guesses.iter().all(|row| row["success"] == false));
        assert_eq!(entry["success"], true);
        assert!(victim.iter().any(|row| {
            row["success"] == true
                && integer(row, "ts") < integer(entry, "ts")
                && row["location"] != entry["location"]
                && row["lat"].is_number()
        }));
    }

    #[test]
    fn every_home_is_far_from_the_thief() {
        let longitude = |place: Place| place.2.parse::<f64>().unwrap();
        for home in HOMES {
            assert!((longitude(home) - longitude(FAR_AWAY)).abs() > 10.0);
        }
    }

    #[test]
    fn the_spray_fails_on_many_users() {
        let (rows, incidents) = rows(Stream::Logins, 120, true);
        let attempts = &group(&rows, "ip")[&*incidents[1].subject];
        assert!(attempts.iter().all(|row| row["success"] == false));
        assert!(group(attempts.iter().copied(), "user_id").len() >= 10);
    }
}
