//! The last line of a run that did not use all its records, and what that means for its exit code.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use weir_engine::{Counts, Reason, Reasons, Stats};
use weir_tools::query::{self, Answer};

use super::logging::{self, count, is_broken_pipe};

#[derive(Default)]
pub struct SetAside {
    /// By pipeline and table.
    sources: BTreeMap<(String, String), Source>,
    lost_results: u64,
    lost_reasons: Reasons,
}

struct Source {
    counts: Counts,
    reasons: Reasons,
}

impl SetAside {
    pub fn add(&mut self, pipeline: &str, stats: &Stats) {
        for (table, &counts) in stats.records.iter().filter(|(_, counts)| counts.set_aside() > 0) {
            let reasons = stats.reasons.get(table).cloned().unwrap_or_default();
            self.sources.insert((pipeline.to_owned(), table.clone()), Source { counts, reasons });
        }
        self.lost_results += stats.lost_results;
        self.lost_reasons.merge(stats.lost_reasons.clone());
    }

    /// Ends a run over input that ends. It fails if most of a table's records were set aside.
    /// `letters` says where to find them.
    pub fn conclude(&self, outcome: Result<()>, letters: &str) -> Result<()> {
        let is_most = self.sources.values().any(|source| source.counts.is_mostly_set_aside());
        match (outcome, self.line(letters)) {
            (outcome, None) => outcome,
            (Err(error), Some(line)) if !is_broken_pipe(&error) => Err(anyhow!("{error:#}; also, {line}")),
            (_, Some(line)) if is_most => Err(anyhow!(line)),
            (outcome, Some(line)) => {
                logging::warn(&line);
                outcome
            }
        }
    }

    /// For a run on topics, whose exit code says only whether it failed.
    pub fn mention(&self, letters: &str) {
        if let Some(line) = self.line(letters) {
            logging::warn(&line);
        }
    }

    fn line(&self, letters: &str) -> Option<String> {
        let mut parts = Vec::new();
        for ((pipeline, table), source) in &self.sources {
            let is_shared = self.sources.keys().filter(|(_, other)| other == table).count() > 1;
            let table = if is_shared { format!("`{table}` in {pipeline}") } else { format!("`{table}`") };
            parts.push(describe(&table, source.counts));
        }
        if self.lost_results > 0 {
            parts.push(format!("{} result rows were lost", count(self.lost_results)));
        }
        if parts.is_empty() {
            return None;
        }
        let mut line = format!("{}; {letters}.", parts.join("; "));
        if let Some(Reason { example, count: times, .. }) = self.commonest() {
            let example = example.replace(char::is_control, " ");
            line += &format!(" The commonest reason, for {}: {example}", count(times));
        }
        Some(line)
    }

    /// Of the tables that fail the run, if any does.
    fn commonest(&self) -> Option<Reason> {
        let mut of_failed = Reasons::default();
        let mut of_all = Reasons::default();
        for source in self.sources.values() {
            of_all.merge(source.reasons.clone());
            if source.counts.is_mostly_set_aside() {
                of_failed.merge(source.reasons.clone());
            }
        }
        of_all.merge(self.lost_reasons.clone());
        of_failed.commonest().or(of_all.commonest()).cloned()
    }
}

/// `consequence` says what it means for the answer that records were set aside.
pub fn conclude_query(answer: Answer, consequence: &str) -> Result<()> {
    let mut set_aside = SetAside::default();
    set_aside.add(query::NAME, &answer.stats);
    set_aside.conclude(answer.ending, consequence)
}

fn describe(table: &str, counts: Counts) -> String {
    let read = count(counts.read);
    if counts.is_all_rejected() {
        return format!(
            "none of the {} records for {table} could be read, so all were set aside",
            counts.rejected
        );
    }
    let set_aside = count(counts.set_aside());
    let rejected = count(counts.rejected);
    let late = count(counts.late);
    format!("{set_aside} of {read} records for {table} were set aside ({rejected} rejected, {late} late)")
}
