//! A live quiz: one question after another, which some users answer twice.

use rand::Rng;

use crate::plot::{Plot, World};
use crate::random::{Dice, scramble};
use crate::schedule::Beat;
use crate::text::{JsonClock, line};
use crate::{Event, Shape};

const QUESTION_MS: i64 = 20_000;
const CHOICES: u64 = 4;

pub(crate) struct Quiz {
    users: u64,
    start_ms: i64,
    clock: JsonClock,
}

impl Quiz {
    pub fn new(users: u64, shape: &Shape) -> Self {
        Self { users, start_ms: shape.start_ms, clock: JsonClock::new() }
    }
}

impl World for Quiz {
    fn background(&mut self, dice: &mut Dice, Beat { time_ms, .. }: Beat) -> Event {
        // Named by the second it opens in, so that a later stream asks new questions.
        let question = (time_ms - (time_ms - self.start_ms) % QUESTION_MS) / 1000;
        let traits = scramble(question.unsigned_abs());
        let (right, known_percent) = (traits % CHOICES + 1, 10 + (traits >> 32) as u32 % 70);
        let knows = dice.random_ratio(known_percent, 100);
        let choice = if knows { right } else { dice.random_range(1..=CHOICES) };
        // Users are drawn afresh each time, which makes a few of them answer twice.
        let key = format!("user-{}", dice.random_range(1..=self.users));
        let (ts, correct) = (self.clock.at(time_ms), choice == right);
        let line = line(format_args!(
            r#"{{"ts":"{ts}","question_id":"q-{question}","user_id":"{key}","choice":{choice},"correct":{correct}}}"#
        ));
        Event { time_ms, key, line }
    }

    fn plots(&self) -> Vec<Plot<Self>> {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use crate::Stream;
    use crate::testing::{group, integer, rows};

    #[test]
    fn each_question_has_one_right_choice_of_four_and_a_few_second_answers() {
        let (rows, _) = rows(Stream::Answers, 60, true);
        let questions = group(&rows, "question_id");
        assert_eq!(questions.len(), 3);
        for answers in questions.into_values() {
            let choices: BTreeSet<_> =
                answers.iter().map(|row| (integer(row, "choice"), row["correct"] == true)).collect();
            assert_eq!((choices.len(), choices.iter().filter(|choice| choice.1).count()), (4, 1));
            let again = answers.len() - group(answers, "user_id").len();
            assert!((20..200).contains(&again), "{again}");
        }
    }
}
