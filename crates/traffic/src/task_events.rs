//! Tasks that go through their steps in order and finish, and three that do not.

use rand::Rng;

use crate::plot::{Plot, World};
use crate::random::{Dice, pick, scramble};
use crate::schedule::Beat;
use crate::text::{JsonClock, line};
use crate::{Event, Incident, Shape};

/// A kind of task, and the steps that one takes.
type Route = (&'static str, &'static [&'static str]);

/// These follow the default `task_flows`, where a sync's middle steps may come in any order.
const SOUND: [Route; 4] = [
    ("order", &["pending", "balance_frozen", "stock_deducted", "transferred", "finished"]),
    ("transcode", &["queued", "encoding", "published"]),
    ("sync", &["started", "users", "orders", "files", "finished"]),
    ("sync", &["started", "files", "users", "orders", "finished"]),
];
const FAULTY: [Route; 3] = [
    ("order", &["pending", "balance_frozen", "transferred", "finished"]),
    ("sync", &["started", "users", "orders", "files", "started", "finished"]),
    ("transcode", &["queued", "encoding"]),
];
/// Bounds the memory, whatever the keys.
const MAX_OPEN: u64 = 100_000;

#[derive(Clone, Copy)]
struct Task {
    number: u64,
    route: Route,
    step: usize,
}

pub(crate) struct Tasks {
    salt: u64,
    max_open: usize,
    /// Each at the step it takes next.
    open: Vec<Task>,
    /// The steps that the open tasks have yet to take.
    owed: u64,
    latest: Option<Task>,
    clock: JsonClock,
}

impl Tasks {
    pub fn new(max_open: u64, shape: &Shape) -> Self {
        Self {
            // A later stream must not reuse the ids, or its tasks would seem to go back.
            salt: scramble(scramble(shape.seed) ^ shape.start_ms.unsigned_abs()),
            max_open: max_open.min(MAX_OPEN) as usize,
            open: Vec::new(),
            owed: 0,
            latest: None,
            clock: JsonClock::new(),
        }
    }

    fn task_id(&self, number: u64) -> String {
        format!("task-{:016x}", scramble(self.salt ^ number))
    }

    /// Starts a task only if the stream has room to finish it, and fills any rest with repeats.
    fn choose(&mut self, dice: &mut Dice, beat: Beat) -> Task {
        let spare = (beat.left + 1).saturating_sub(self.owed);
        let route = pick(dice, &SOUND);
        let fits = spare >= route.1.len() as u64;
        if let Some(latest) = self.latest
            && spare > 0
            && (dice.random_ratio(1, 50) || (!fits && self.open.is_empty()))
        {
            return latest;
        }
        if self.open.is_empty() || (fits && self.open.len() < self.max_open && dice.random_ratio(1, 2)) {
            self.owed += route.1.len() as u64 - 1;
            self.open.push(Task { number: beat.step, route, step: 1 });
            return Task { number: beat.step, route, step: 0 };
        }
        let task = self.open.swap_remove(dice.random_range(0..self.open.len()));
        self.owed -= 1;
        if task.step + 1 < task.route.1.len() {
            self.open.push(Task { step: task.step + 1, ..task });
        }
        task
    }

    fn faulty<const FAULT: usize>(&mut self, _: &mut Dice, beat: Beat) -> Event {
        self.report(
            beat,
            Task { number: faulty_number(FAULT), route: FAULTY[FAULT], step: beat.step as usize },
        )
    }

    fn report(&mut self, Beat { time_ms, .. }: Beat, task: Task) -> Event {
        let (key, kind, step) = (self.task_id(task.number), task.route.0, task.route.1[task.step]);
        let ts = self.clock.at(time_ms);
        let line = line(format_args!(r#"{{"ts":"{ts}","kind":"{kind}","task_id":"{key}","step":"{step}"}}"#));
        Event { time_ms, key, line }
    }

    fn plot<const FAULT: usize>(&self, title: &'static str, what: &str, start_s: u32) -> Plot<Self> {
        let (subject, (kind, steps)) = (self.task_id(faulty_number(FAULT)), FAULTY[FAULT]);
        let story = format!("The {kind} {subject} {what}.");
        Plot {
            incident: Incident { title, story, result: "task_alerts", subject },
            start_s,
            duration_s: 12,
            events: steps.len() as u64,
            write: Self::faulty::<FAULT>,
        }
    }
}

impl World for Tasks {
    fn background(&mut self, dice: &mut Dice, beat: Beat) -> Event {
        let task = self.choose(dice, beat);
        self.latest = Some(task);
        self.report(beat, task)
    }

    fn plots(&self) -> Vec<Plot<Self>> {
        vec![
            self.plot::<0>("Skipped step", "is transferred though no stock was deducted", 15),
            self.plot::<1>("Backward step", "starts again after copying everything", 25),
            self.plot::<2>("Stuck task", "begins encoding and is never heard of again", 5),
        ]
    }
}

/// Beyond any that the background reaches.
fn faulty_number(fault: usize) -> u64 {
    u64::MAX - fault as u64
}

#[cfg(test)]
mod tests {
    use super::SOUND;
    use crate::Stream;
    use crate::testing::{group, rows};

    #[test]
    fn every_task_but_the_incidents_takes_all_its_steps_in_order() {
        let mut repeats = 0;
        for seconds in (1..20).chain([120]) {
            let (rows, incidents) = rows(Stream::TaskEvents, seconds, true);
            for (id, events) in group(&rows, "task_id") {
                let mut steps: Vec<_> = events.iter().map(|row| row["step"].as_str().unwrap()).collect();
                steps.dedup();
                repeats += events.len() - steps.len();
                let is_sound = SOUND.iter().any(|route| events[0]["kind"] == route.0 && steps == route.1);
                assert_eq!(is_sound, incidents.iter().all(|incident| incident.subject != id), "{steps:?}");
            }
        }
        assert!(repeats > 0);
    }
}
