//! What a stream is made from: a background, and incidents to plant in it.

use crate::Event;
use crate::random::Dice;
use crate::schedule::Beat;

/// Something planted in a stream, and where a job should report it.
#[derive(Clone, Debug)]
pub struct Incident {
    pub title: &'static str,
    /// One sentence with the specifics.
    pub story: String,
    /// The result that shows it, such as `hot_keys` or `login_alerts`.
    pub result: &'static str,
    /// The key, subject or symbol that the result's rows carry.
    pub subject: String,
}

/// The state behind one stream. Incidents share it, so they agree with the background.
pub(crate) trait World: Sized {
    fn background(&mut self, dice: &mut Dice, beat: Beat) -> Event;

    fn plots(&self) -> Vec<Plot<Self>>;
}

pub(crate) type Writer<W> = fn(&mut W, &mut Dice, Beat) -> Event;

/// The plan of one incident.
///
/// Plots end within the first 45 s, so that even a rule evaluated once a minute reports them
/// inside a two-minute stream.
pub(crate) struct Plot<W> {
    pub incident: Incident,
    /// Seconds into the stream. A plot starts earlier if it would not fit otherwise.
    pub start_s: u32,
    /// Zero puts all the events in one millisecond.
    pub duration_s: u32,
    pub events: u64,
    pub write: Writer<W>,
}
