//! Splits a script into statements, and makes those that were written for one server fit a cluster.

use datafusion::sql::sqlparser::dialect::ClickHouseDialect;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer, Whitespace};

use super::syntax::quoted;

/// As long as Kafka remembers what was delivered. A replicated table's own default is an hour.
const TOKEN_LIFETIME_SECONDS: u32 = 7 * 24 * 3600;

/// The words between a statement's verb and the kind of its object.
const QUALIFIERS: &[&str] = &["OR", "REPLACE", "MATERIALIZED"];
const OBJECTS: &[&str] = &["DATABASE", "DICTIONARY", "FUNCTION", "TABLE", "VIEW"];

/// ClickHouse takes one statement per request. On a `cluster`, each definition reaches every server
/// and each `MergeTree` is replicated.
pub(super) fn statements(script: &str, cluster: Option<&str>) -> Result<Vec<String>, String> {
    let script = script.trim_start_matches('\u{feff}');
    let tokens = Tokenizer::new(&ClickHouseDialect {}, script).with_unescape(false).tokenize();
    let tokens = tokens.map_err(|error| error.to_string())?;
    let mut statements = Vec::new();
    for tokens in tokens.split(|token| *token == Token::SemiColon) {
        let mut statement = Statement::new(tokens);
        if statement.words.is_empty() {
            continue;
        }
        if let Some(cluster) = cluster {
            statement.run_on(cluster)?;
        }
        statements.push(statement.texts.concat());
    }
    Ok(statements)
}

struct Statement {
    /// Of every token, with spaces and comments.
    texts: Vec<String>,
    /// The tokens that mean something, with a pair of parentheses and all between them as one.
    words: Vec<Word>,
}

struct Word {
    /// In capitals. A quoted name keeps its quotes, so it equals no keyword.
    spelling: String,
    /// Of its last token, in `texts`.
    position: usize,
}

impl Statement {
    fn new(tokens: &[Token]) -> Self {
        let texts = Vec::from_iter(tokens.iter().map(|token| match token {
            // It would be printed with a second line break.
            Token::Whitespace(Whitespace::SingleLineComment { prefix, comment }) => {
                format!("{prefix}{comment}")
            }
            token => token.to_string(),
        }));
        let (mut words, mut depth) = (Vec::new(), 0);
        for (position, token) in tokens.iter().enumerate() {
            match token {
                Token::LParen => depth += 1,
                Token::RParen => depth -= 1,
                _ => {}
            }
            if depth <= 0 && !matches!(token, Token::Whitespace(_)) {
                words.push(Word { spelling: texts[position].to_uppercase(), position });
            }
        }
        Self { texts, words }
    }

    fn word(&self, index: usize) -> &str {
        self.words.get(index).map_or("", |word| &word.spelling)
    }

    fn find(&self, phrase: &[&str]) -> Option<usize> {
        (0..self.words.len()).find(|&start| (start..).zip(phrase).all(|(at, word)| self.word(at) == *word))
    }

    /// The index of the first word from `start` on that is not among `skipped`.
    fn skip(&self, start: usize, skipped: &[&str]) -> usize {
        (start..self.words.len()).find(|&at| !skipped.contains(&self.word(at))).unwrap_or(self.words.len())
    }

    fn text_mut(&mut self, index: usize) -> Option<&mut String> {
        self.texts.get_mut(self.words.get(index)?.position)
    }

    /// A statement that names a cluster is taken to be just as its author wants it.
    fn run_on(&mut self, cluster: &str) -> Result<(), String> {
        if self.find(&["ON", "CLUSTER"]).is_some() {
            return Ok(());
        }
        let clause_follows = match self.word(0) {
            // What these do to a replicated table reaches every replica.
            "INSERT" | "DELETE" | "UPDATE" | "OPTIMIZE" | "SELECT" | "WITH" | "SYSTEM" => return Ok(()),
            "CREATE" | "REPLACE" | "ALTER" | "DROP" | "TRUNCATE" | "ATTACH" | "DETACH" => self.end_of_name(),
            "RENAME" | "EXCHANGE" => Some(self.words.len() - 1),
            _ => None,
        };
        let Some(text) = clause_follows.and_then(|index| self.text_mut(index)) else {
            return Err(format!(
                "`{} {} …` would reach only one server. With the setting clickhouse_cluster, write its \
                 ON CLUSTER yourself",
                self.word(0),
                self.word(1)
            ));
        };
        text.push_str(&format!(" ON CLUSTER {} ", quoted(cluster)));
        self.replicate();
        Ok(())
    }

    /// The last word of the name in `VERB [OR REPLACE] OBJECT [IF NOT EXISTS] [database.]name`.
    fn end_of_name(&self) -> Option<usize> {
        let object = self.skip(1, QUALIFIERS);
        if !OBJECTS.contains(&self.word(object)) {
            return None;
        }
        let mut name = object + 1;
        if self.word(name) == "IF" {
            name = self.skip(name + 1, &["NOT", "EXISTS", "EMPTY"]);
        }
        // `DROP TABLE a, b` takes the clause after its last name.
        while matches!(self.word(name + 1), "." | ",") {
            name += 2;
        }
        Some(name)
    }

    fn replicate(&mut self) {
        let Some(engine) = self.find(&["ENGINE"]).map(|keyword| self.skip(keyword + 1, &["="])) else {
            return;
        };
        let name = self.word(engine);
        if !name.ends_with("MERGETREE") || name.starts_with("REPLICATED") || name.starts_with("SHARED") {
            return;
        }
        if let Some(text) = self.text_mut(engine) {
            text.insert_str(0, "Replicated");
        }
        let has_its_own = self.words.iter().any(|word| word.spelling.starts_with("REPLICATED_DEDUPLICATION"));
        let window = self.find(&["NON_REPLICATED_DEDUPLICATION_WINDOW"]).filter(|_| !has_its_own);
        if let Some(text) = window.and_then(|window| self.text_mut(window)) {
            *text = format!(
                "replicated_deduplication_window_seconds = {TOKEN_LIFETIME_SECONDS}, replicated_deduplication_window"
            );
        }
    }
}
