//! Keeps one table's records moving, through rebalances and faults.

use std::collections::BTreeMap;
use std::time::Duration;

use weir_connectors::kafka::Member;
use weir_engine::Fault;

use super::context::Relay;

pub(super) trait Lane {
    /// Takes over `partitions` from their last commits, and returns where to read on.
    fn resume(&mut self, member: &mut Member, partitions: &[i32]) -> Result<BTreeMap<i32, i64>, Fault>;

    /// Carries one batch. After a failure the lane is resumed.
    fn step(&mut self, member: &mut Member) -> Result<(), Fault>;
}

pub(super) fn drive(
    relay: &Relay,
    table: &str,
    lane: &mut dyn Lane,
    mut member: Member,
) -> Result<(), Fault> {
    let mut is_resumed = false;
    let mut turn = || {
        if std::mem::take(&mut is_resumed) && !member.has_changed() {
            lane.step(&mut member)?;
        } else {
            // Hears of rebalances. What it reads is read again.
            if let Err(fault @ Fault::Permanent(_)) = member.poll(Duration::ZERO, 1) {
                return Err(fault);
            }
            let partitions = member.partitions()?;
            relay.monitor.stats().partitions.retain(|(of, _), _| of != table);
            if partitions.is_empty() {
                return Ok(());
            }
            let offsets = lane.resume(&mut member, &partitions)?;
            member.read_from(&offsets)?;
            tracing::info!(pipeline = relay.route.pipeline, table, ?partitions, "relaying");
        }
        is_resumed = true;
        Ok(())
    };
    while relay.persist(table, &mut turn)?.is_some() {}
    Ok(())
}
