//! Connects a pipeline's sinks side by side, and stands in for those that are out of reach or slow to answer.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use weir_engine::{AwaitSinks, Committer, Delivery, Destination, Fault, Output, Validator};

/// A start waits this long for all of its sinks.
const PATIENCE: Duration = Duration::from_secs(3);

pub(crate) type Connected = (Box<dyn Validator>, Box<dyn Committer>);
type Answer = Result<Output, Fault>;

pub(crate) struct Attempt {
    answer: mpsc::Receiver<Answer>,
    deadline: Instant,
    /// Connects once there are rows for it.
    stand_in: Output,
}

impl Attempt {
    pub fn begin(connect: impl FnOnce() -> Answer + Send + 'static, stand_in: Output) -> Result<Self, Fault> {
        let (sender, answer) = mpsc::channel();
        let thread = std::thread::Builder::new().name("connect".to_owned());
        let started = thread.spawn(move || drop(sender.send(connect())));
        started.map_err(|error| Fault::Permanent(format!("cannot start a thread: {error}")))?;
        Ok(Self { answer, deadline: Instant::now() + PATIENCE, stand_in })
    }

    pub fn of_committer(
        connect: impl Fn() -> Result<Connected, Fault> + Send + Sync + 'static,
    ) -> Result<Self, Fault> {
        let connect = Arc::new(connect);
        let later = Reconnecting { connect: connect.clone(), connected: None };
        let output = |(validator, committer)| Output {
            validator: Some(validator),
            ..Output::to(Destination::Committed(committer))
        };
        let stand_in = Output::to(Destination::Committed(Box::new(later)));
        Self::begin(move || connect().map(output), stand_in)
    }
}

/// Fails if a sink refuses in time, unless the pipeline `has_been_running`: then nobody is there to be told.
pub(crate) fn conclude(
    attempts: Vec<Attempt>,
    has_been_running: bool,
) -> Result<(Vec<Output>, AwaitSinks), Fault> {
    let (mut outputs, mut outage, mut unanswered) = (Vec::new(), None, Vec::new());
    for Attempt { answer, deadline, stand_in } in attempts {
        outputs.push(match answer.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(Err(fault)) if has_been_running || matches!(fault, Fault::Transient(_)) => {
                outage.get_or_insert(fault);
                stand_in
            }
            Ok(connected_or_refused) => connected_or_refused?,
            Err(_) => {
                unanswered.push(answer);
                stand_in
            }
        });
    }
    let await_sinks = move || {
        let late_fault = || unanswered.drain(..).find_map(|answer| answer.recv().ok()?.err());
        outage = outage.take().or_else(late_fault);
        outage.clone().map_or(Ok(()), Err)
    };
    Ok((outputs, Box::new(await_sinks)))
}

/// Its rows have met no validator, so the committer sets aside those that do not fit.
struct Reconnecting {
    connect: Arc<dyn Fn() -> Result<Connected, Fault> + Send + Sync>,
    connected: Option<Box<dyn Committer>>,
}

impl Committer for Reconnecting {
    fn deliver(&mut self, delivery: &Delivery) -> Result<Vec<(usize, String)>, Fault> {
        let committer =
            self.connected.take().map_or_else(|| (self.connect)().map(|(_, committer)| committer), Ok)?;
        self.connected.insert(committer).deliver(delivery)
    }
}
