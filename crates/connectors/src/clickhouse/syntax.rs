//! Writes names and strings for ClickHouse, and takes apart the definitions that it prints.

/// A name as an identifier, whatever it contains.
pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('\\', "\\\\").replace('`', "\\`"))
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

/// The text of a string or a name, which may be bare.
pub(super) fn unquoted(written: &str) -> String {
    let inner = ['\'', '`'].iter().find_map(|&quote| written.strip_prefix(quote)?.strip_suffix(quote));
    let mut letters = inner.unwrap_or(written).chars();
    let mut text = String::new();
    while let Some(letter) = letters.next() {
        if letter != '\\' {
            text.push(letter);
            continue;
        }
        text.extend(letters.next().map(|escaped| match escaped {
            'b' => '\u{8}',
            'f' => '\u{c}',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            '0' => '\0',
            itself => itself,
        }));
    }
    text
}

/// Splits at each `separator` that is outside quotes and brackets, and trims the parts.
pub(super) fn split(text: &str, separator: char) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    for (position, _) in outermost(text).filter(|&(_, letter)| letter == separator) {
        parts.push(text[start..position].trim());
        start = position + separator.len_utf8();
    }
    parts.push(text[start..].trim());
    parts
}

/// Text of the form `head(argument, …)`.
pub(super) struct Call<'a> {
    pub head: &'a str,
    /// Empty if there are no parentheses.
    pub arguments: Vec<&'a str>,
}

impl<'a> Call<'a> {
    /// Ignores whatever follows the first pair of parentheses.
    pub fn parse(text: &'a str) -> Self {
        let mut parentheses = outermost(text).filter(|(_, letter)| matches!(letter, '(' | ')'));
        match (parentheses.next(), parentheses.next()) {
            (Some((open, _)), Some((close, _))) => {
                Self { head: text[..open].trim(), arguments: split(&text[open + 1..close], ',') }
            }
            _ => Self { head: text, arguments: Vec::new() },
        }
    }
}

/// What an expression mentions, apart from its strings.
#[derive(Default)]
pub(super) struct Words {
    pub names: Vec<String>,
    /// In lower case.
    functions: Vec<String>,
}

impl Words {
    pub fn of(expression: &str) -> Self {
        let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
        let mut words = Self::default();
        let mut rest = expression;
        while let Some(start) = rest.find(|letter| is_in_word(letter) || matches!(letter, '\'' | '`')) {
            rest = &rest[start..];
            let end = if rest.starts_with(is_in_word) {
                rest.find(|letter| !is_in_word(letter))
            } else {
                end_of_quoted(rest)
            };
            let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
            if after.starts_with('(') {
                words.functions.push(word.to_lowercase());
            } else if !word.starts_with('\'') {
                words.names.push(unquoted(word));
            }
            rest = after;
        }
        words
    }

    pub fn is_random(&self) -> bool {
        self.calls(&["rand", "generate"])
    }

    /// Whether the same row may give it another value next time.
    pub fn is_volatile(&self) -> bool {
        self.is_random() || self.calls(&["now", "today", "yesterday", "current_", "utctimestamp"])
    }

    fn calls(&self, starts: &[&str]) -> bool {
        self.functions.iter().any(|function| starts.iter().any(|start| function.starts_with(start)))
    }
}

/// The position after the quote that closes the one at the start of `text`.
fn end_of_quoted(text: &str) -> Option<usize> {
    let mut letters = text.char_indices();
    let (_, quote) = letters.next()?;
    while let Some((position, letter)) = letters.next() {
        if letter == quote {
            return Some(position + 1);
        } else if letter == '\\' {
            letters.next();
        }
    }
    None
}

/// The letters outside quotes and brackets, with their positions. The outermost brackets are among them.
fn outermost(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut open_quote = None;
    let mut is_escaped = false;
    let mut depth = 0;
    text.char_indices().filter(move |&(_, letter)| {
        match (open_quote, letter) {
            _ if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(quote), _) if letter == quote => open_quote = None,
            (Some(_), _) => {}
            (None, '\'' | '`') => open_quote = Some(letter),
            (None, '(' | '[') => {
                depth += 1;
                return depth == 1;
            }
            (None, ')' | ']') => {
                depth -= 1;
                return depth == 0;
            }
            (None, _) => return depth == 0,
        }
        false
    })
}
