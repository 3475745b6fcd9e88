//! What can be told of a statement without a server.

use datafusion::sql::sqlparser::dialect::ClickHouseDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};

use super::catalog::Relation;
use super::definition::stored_column;
use super::syntax::{Call, split, unquoted};

const NO_COLUMNS: [&str; 4] = ["INDEX", "CONSTRAINT", "PROJECTION", "PRIMARY"];

/// The table or view that a `CREATE` makes. A view's columns are not known.
pub(super) fn created_by(statement: &str) -> Option<Relation> {
    let text = plain(statement)?;
    let words = Vec::from_iter(text.split([' ', '(']).filter(|word| !word.is_empty()));
    let is =
        |word: &str, keywords: &[&str]| keywords.iter().any(|keyword| word.eq_ignore_ascii_case(keyword));
    let object = words.iter().take(4).position(|word| is(word, &["TABLE", "VIEW"]));
    let object = object.filter(|_| is(words[0], &["CREATE"]))?;
    let name = unquoted(words[object + 1..].iter().find(|word| !is(word, &["IF", "NOT", "EXISTS"]))?);
    if is(words[object], &["VIEW"]) {
        return Some(Relation { name, engine: "View".to_owned(), query: text, columns: Vec::new() });
    }
    let column = |entry: &&str| match split(entry, ' ')[..] {
        [name, of, ..] if !is(name, &NO_COLUMNS) => {
            Some(stored_column(&unquoted(name), of.to_owned(), false))
        }
        _ => None,
    };
    let columns = Call::parse(&text).arguments.iter().filter_map(column).collect();
    let engine =
        words.iter().skip_while(|word| !is(word, &["ENGINE"])).find(|word| !is(word, &["ENGINE", "="]));
    Some(Relation {
        name,
        engine: engine.copied().unwrap_or_default().to_owned(),
        query: String::new(),
        columns,
    })
}

/// Whether the query in `statement` is only `SELECT * FROM table`, or a `UNION ALL` of such.
pub(super) fn only_unites_views(statement: &str) -> bool {
    let text = plain(statement).unwrap_or_default();
    let Some(start) = text.find("SELECT ") else { return false };
    let is_plain = |select: &str| {
        let mut words = split(select, ' ');
        words.pop_if(|word| *word == "FINAL");
        matches!(words[..], ["SELECT", "*", "FROM", table] | ["SELECT", "*", "EXCEPT", "(weir_version, weir_deleted)", "FROM", table]
            if !table.contains('('))
    };
    text[start..].split(" UNION ALL ").all(is_plain)
}

/// Without comments, and with single spaces.
fn plain(statement: &str) -> Option<String> {
    let tokens = Tokenizer::new(&ClickHouseDialect {}, statement).with_unescape(false).tokenize().ok()?;
    let mut text = String::new();
    for token in tokens {
        match token {
            Token::Whitespace(_) if text.is_empty() || text.ends_with(' ') => {}
            Token::Whitespace(_) => text.push(' '),
            token => text += &token.to_string(),
        }
    }
    Some(text.trim_end().to_owned())
}
