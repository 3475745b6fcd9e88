//! What `weir compare` says of two versions.

use weir_tools::compare::{Difference, RuleDifference, Side};

use super::columns::aligned;
use super::logging::count;

/// `noun` is what the versions find: alerts or denials.
pub fn describe(difference: &Difference, noun: &str, has_reviews: bool) -> String {
    if difference.rules.is_empty() {
        return format!("Neither has any {noun}.\n");
    }
    let header = ["rule", "before", "after", "gained", "lost", "subjects gained", "subjects lost"];
    let row = |rule: &RuleDifference| {
        let counts =
            [rule.before, rule.after, rule.gained, rule.lost, rule.subjects_gained, rule.subjects_lost];
        [rule.rule.clone()].into_iter().chain(counts.map(number)).collect()
    };
    let rows = [header.map(str::to_owned).into()].into_iter().chain(difference.rules.iter().map(row));
    let mut text = aligned(&Vec::from_iter(rows));
    for rule in difference.rules.iter().filter(|rule| rule.restrict_otherwise > 0) {
        text += &format!(
            "\nOf {}, {} alerts restrict in only one version.\n",
            rule.rule,
            number(rule.restrict_otherwise)
        );
    }
    for (verb, side) in [("Gained", &difference.gained), ("Lost", &difference.lost)] {
        if side.count > 0 {
            text += &format!(
                "\n{verb} {} {noun}{}\n{}",
                number(side.count),
                verdicts(side, has_reviews),
                examples(side)
            );
        }
    }
    text
}

fn verdicts(side: &Side, has_reviews: bool) -> String {
    let [confirmed, lifted, others] =
        [side.confirmed, side.lifted, side.count - side.confirmed - side.lifted].map(number);
    if has_reviews {
        format!(": {confirmed} confirmed, {lifted} lifted, {others} not reviewed")
    } else {
        String::new()
    }
}

fn examples(side: &Side) -> String {
    let rows = side.examples.iter().map(|example| {
        vec![
            format!("  {}", example.time),
            example.rule.clone(),
            format!("{} {}", example.subject_type, example.subject),
            example.value.as_ref().map(|value| format!("value {value}")).unwrap_or_default(),
            if example.restricts { "restricts" } else { "" }.to_owned(),
            example.review.unwrap_or_default().to_owned(),
        ]
    });
    aligned(&Vec::from_iter(rows))
}

fn number(value: usize) -> String {
    count(value as u64)
}
