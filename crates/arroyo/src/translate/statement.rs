//! One statement of the translated text.

use weir_plan::Place;

/// A statement for Arroyo, and the one in the user's file that it stems from.
#[derive(Clone)]
pub(crate) struct Statement {
    pub sql: String,
    pub place: Place,
}

impl Statement {
    pub fn join(statements: &[Self]) -> String {
        statements.iter().map(|statement| format!("{};\n", statement.sql)).collect::<Vec<_>>().join("\n")
    }
}
