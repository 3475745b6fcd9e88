//! What a pipeline read and wrote, once it has ended.

use weir_engine::{Counts, Ending};
use weir_tools::supervisor::Outcome;

use super::logging::{self, count};

pub fn summarize(outcome: &Outcome) {
    let ending = match outcome.ending {
        Ok(Ending::Finished) => "finished",
        Ok(Ending::Stopped) => "stopped",
        Ok(Ending::AlreadyFinished) => "had already finished; pass --start-over to run it anew",
        Err(_) if outcome.stats.records.values().all(|counts| counts.read == 0) => return,
        Err(_) => "failed",
    };
    if logging::is_json() {
        log(outcome, ending);
    } else {
        print(outcome, ending);
    }
}

fn log(Outcome { name, stats, took, .. }: &Outcome, ending: &str) {
    for (table, counts) in &stats.records {
        let Counts { read, accepted, late, rejected, tombstones } = *counts;
        tracing::info!(pipeline = name, table, read, accepted, late, rejected, tombstones, "records");
    }
    for (table, rows) in &stats.results {
        tracing::info!(pipeline = name, table, rows, "results");
    }
    tracing::info!(
        pipeline = name,
        seconds = took.as_secs_f64(),
        lost_results = stats.lost_results,
        "{ending}"
    );
}

fn print(Outcome { name, stats, took, .. }: &Outcome, ending: &str) {
    eprintln!("{name} {ending} ({:.1} s)", took.as_secs_f64());
    for (table, counts) in &stats.records {
        eprintln!(
            "  {table}: {} read = {} accepted + {} late + {} rejected + {} tombstones",
            count(counts.read),
            count(counts.accepted),
            count(counts.late),
            count(counts.rejected),
            count(counts.tombstones)
        );
        if let Some(reason) = stats.first_rejection.get(table) {
            eprintln!("    first rejection: {}", reason.replace(char::is_control, " "));
        }
    }
    for (table, rows) in &stats.results {
        eprintln!("  -> {table}: {} rows", count(*rows));
    }
    if stats.lost_results > 0 {
        eprintln!(
            "  {} result rows could not be computed or written; dead_letters has the reasons",
            count(stats.lost_results)
        );
    }
}
