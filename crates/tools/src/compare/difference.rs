//! What one version finds and another does not.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use weir_connectors::alerts::{Reviews, Verdict};
use weir_engine::format_time;

use super::findings::{Details, Finding, Findings};

#[derive(Serialize)]
pub struct Difference {
    pub rules: Vec<RuleDifference>,
    pub gained: Side,
    pub lost: Side,
}

#[derive(Default, Serialize)]
pub struct RuleDifference {
    pub rule: String,
    pub before: usize,
    pub after: usize,
    pub gained: usize,
    pub lost: usize,
    /// Those that the rule names only after, and only before.
    pub subjects_gained: usize,
    pub subjects_lost: usize,
    /// Alerts of both versions that restrict in only one.
    pub restrict_otherwise: usize,
}

/// The findings that only one version has.
#[derive(Default, Serialize)]
pub struct Side {
    pub count: usize,
    /// By the earliest review of its subject that reaches to its time.
    pub confirmed: usize,
    pub lifted: usize,
    pub examples: Vec<Example>,
}

#[derive(Serialize)]
pub struct Example {
    pub time: String,
    pub rule: String,
    pub subject_type: String,
    pub subject: String,
    pub value: Option<String>,
    pub restricts: bool,
    pub review: Option<&'static str>,
}

type Subject<'a> = (&'a str, &'a str, &'a str);

impl Difference {
    pub fn between(before: &Findings, after: &Findings, reviews: &Reviews, examples: usize) -> Self {
        let [subjects_before, subjects_after] =
            [before, after].map(|of| BTreeSet::from_iter(of.keys().map(subject_of)));
        let mut rules = BTreeMap::<&str, RuleDifference>::new();
        for finding in before.keys() {
            let rule = rules.entry(&finding.rule).or_default();
            rule.before += 1;
            rule.lost += usize::from(!after.contains_key(finding));
        }
        for (finding, details) in after {
            let (rule, earlier) = (rules.entry(&finding.rule).or_default(), before.get(finding));
            rule.after += 1;
            rule.gained += usize::from(earlier.is_none());
            rule.restrict_otherwise +=
                usize::from(earlier.is_some_and(|earlier| earlier.restricts != details.restricts));
        }
        for (rule, ..) in subjects_after.difference(&subjects_before) {
            rules.entry(rule).or_default().subjects_gained += 1;
        }
        for (rule, ..) in subjects_before.difference(&subjects_after) {
            rules.entry(rule).or_default().subjects_lost += 1;
        }
        Self {
            rules: rules
                .into_iter()
                .map(|(rule, counts)| RuleDifference { rule: rule.to_owned(), ..counts })
                .collect(),
            gained: Side::only_in(after, before, &subjects_before, reviews, examples),
            lost: Side::only_in(before, after, &subjects_after, reviews, examples),
        }
    }
}

fn subject_of(finding: &Finding) -> Subject<'_> {
    (&finding.rule, &finding.subject_type, &finding.subject)
}

impl Side {
    /// The examples are of different subjects. Those that were reviewed come first, and then those that the
    /// other version does not name at all.
    fn only_in(
        own: &Findings,
        other: &Findings,
        other_subjects: &BTreeSet<Subject>,
        reviews: &Reviews,
        examples: usize,
    ) -> Self {
        let verdict =
            |finding: &Finding| reviews.verdict(&finding.subject_type, &finding.subject, finding.time_ms);
        let only = own.iter().filter(|(finding, _)| !other.contains_key(finding));
        let mut only = Vec::from_iter(only.map(|(finding, details)| (finding, details, verdict(finding))));
        let count = |wanted| only.iter().filter(|(.., verdict)| *verdict == Some(wanted)).count();
        let (count, confirmed, lifted) = (only.len(), count(Verdict::Confirmed), count(Verdict::Lifted));
        only.dedup_by_key(|(finding, ..)| subject_of(finding));
        only.sort_by_key(|(finding, _, verdict)| {
            (verdict.is_none(), other_subjects.contains(&subject_of(finding)), finding.time_ms)
        });
        let examples = only
            .into_iter()
            .take(examples)
            .map(|(finding, details, verdict)| Example::of(finding, details, verdict));
        Self { count, confirmed, lifted, examples: examples.collect() }
    }
}

impl Example {
    fn of(finding: &Finding, details: &Details, verdict: Option<Verdict>) -> Self {
        let Finding { rule, subject_type, subject, time_ms } = finding.clone();
        let review = verdict.map(|verdict| if verdict == Verdict::Lifted { "lifted" } else { "confirmed" });
        let (value, restricts) = (details.value.clone(), details.restricts);
        Self { time: format_time(time_ms * 1_000_000), rule, subject_type, subject, value, restricts, review }
    }
}
