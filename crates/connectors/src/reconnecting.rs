//! Stands in for the committer of a service that was out of reach when the pipeline started.

use weir_engine::{Committer, Delivery, Destination, Fault, Output, Validator};

pub(crate) type Connected = (Box<dyn Validator>, Box<dyn Committer>);
type Connect = Box<dyn FnMut() -> Result<Connected, Fault> + Send>;

/// Its rows have met no validator, so the committer sets aside those that do not fit.
struct Reconnecting {
    connect: Connect,
    connected: Option<Box<dyn Committer>>,
}

/// If the service is out of reach, notes why in `outage`, and connects once there are rows for it.
pub(crate) fn connect_now_or_later(
    mut connect: Connect,
    outage: &mut Option<Fault>,
) -> Result<Output, Fault> {
    let (validator, committer): (_, Box<dyn Committer>) = match connect() {
        Ok((validator, committer)) => (Some(validator), committer),
        Err(fault @ Fault::Transient(_)) => {
            outage.get_or_insert(fault);
            (None, Box::new(Reconnecting { connect, connected: None }))
        }
        Err(refusal) => return Err(refusal),
    };
    Ok(Output { validator, destination: Destination::Committed(committer) })
}

impl Committer for Reconnecting {
    fn deliver(&mut self, delivery: &Delivery) -> Result<Vec<(usize, String)>, Fault> {
        let committer =
            self.connected.take().map_or_else(|| (self.connect)().map(|(_, committer)| committer), Ok)?;
        self.connected.insert(committer).deliver(delivery)
    }
}
