//! Plants the incidents that fit and merges them with the background in time order.

use crate::plot::{World, Writer};
use crate::random::Dice;
use crate::schedule::{Beat, Schedule};
use crate::{Event, Incident, Shape};

/// The background or one incident.
struct Strand<W> {
    schedule: Schedule,
    due: Beat,
    write: Writer<W>,
}

pub(crate) struct Merge<W> {
    world: W,
    dice: Dice,
    /// Only those with events left.
    strands: Vec<Strand<W>>,
}

impl<W: World> Merge<W> {
    pub fn new(world: W, dice: Dice, shape: &Shape) -> (Self, Vec<Incident>) {
        let plots = if shape.incidents { world.plots() } else { Vec::new() };
        let mut merge = Self { world, dice, strands: Vec::new() };
        let mut incidents = Vec::new();
        let mut spare_events = shape.events;
        for plot in plots {
            let duration_ms = (f64::from(plot.duration_s) * 1000.0).max(1.0);
            let slack_ms = shape.span_ms() - duration_ms;
            if slack_ms < 0.0 || plot.events >= spare_events {
                continue;
            }
            spare_events -= plot.events;
            let offset_ms = slack_ms.min(f64::from(plot.start_s) * 1000.0) as i64;
            let schedule = Schedule::new(shape.start_ms + offset_ms, duration_ms, plot.events);
            merge.add(schedule, plot.write);
            incidents.push(plot.incident);
        }
        let schedule = Schedule::new(shape.start_ms, shape.span_ms(), spare_events);
        merge.add(schedule, W::background);
        (merge, incidents)
    }

    fn add(&mut self, mut schedule: Schedule, write: Writer<W>) {
        if let Some(due) = schedule.next(&mut self.dice) {
            self.strands.push(Strand { schedule, due, write });
        }
    }
}

impl<W> Iterator for Merge<W> {
    type Item = Event;

    fn next(&mut self) -> Option<Event> {
        let strands = self.strands.iter_mut().enumerate();
        let (index, strand) = strands.min_by_key(|(_, strand)| strand.due.time_ms)?;
        let event = (strand.write)(&mut self.world, &mut self.dice, strand.due);
        if let Some(due) = strand.schedule.next(&mut self.dice) {
            strand.due = due;
        } else {
            self.strands.remove(index);
        }
        Some(event)
    }
}
