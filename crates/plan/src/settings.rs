//! `${name}` in SQL. Values go in after tokenizing, so none can close a quote or add a clause.

use std::collections::{BTreeMap, BTreeSet};

use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use crate::error::{PlanError, suggestion};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    Integer(i64),
    Float(f64),
    Boolean(bool),
}

impl Value {
    /// The value as it reads inside a quoted string.
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Integer(number) => number.to_string(),
            Self::Float(number) => format!("{number:?}"),
            Self::Boolean(flag) => flag.to_string(),
        }
    }

    fn tokens(&self) -> Vec<Token> {
        let text = self.text();
        match (self, text.strip_prefix('-')) {
            (Self::Text(_), _) => vec![Token::SingleQuotedString(text)],
            (Self::Boolean(_), _) => vec![Token::make_keyword(&text.to_uppercase())],
            (_, None) => vec![Token::Number(text, false)],
            (_, Some(digits)) => {
                let number = Token::Number(digits.to_owned(), false);
                vec![Token::LParen, Token::Minus, number, Token::RParen]
            }
        }
    }
}

pub type Settings = BTreeMap<String, Value>;

/// Every name that `sql` writes as `${name}`.
pub fn setting_names(sql: &str) -> BTreeSet<String> {
    let names = sql.split("${").skip(1).filter_map(|rest| rest.split_once('}'));
    names.map(|(name, _)| name.to_owned()).collect()
}

pub(crate) fn substitute(
    mut tokens: &[TokenWithSpan],
    settings: &Settings,
) -> Result<Vec<TokenWithSpan>, PlanError> {
    let mut filled = Vec::with_capacity(tokens.len());
    while let [TokenWithSpan { token, span }, rest @ ..] = tokens {
        tokens = rest;
        let replacement = match token {
            Token::SingleQuotedString(text) => {
                vec![Token::SingleQuotedString(fill_text(text, settings, span.start)?)]
            }
            Token::Placeholder(dollar) if dollar == "$" => {
                let next: Vec<&Token> = rest.iter().take(3).map(|next| &next.token).collect();
                let [Token::LBrace, Token::Word(name), Token::RBrace] = next[..] else {
                    return Err(PlanError::new(span.start, "write a setting as ${name}"));
                };
                tokens = &rest[3..];
                look_up(&name.value, settings, span.start)?.tokens()
            }
            other => vec![other.clone()],
        };
        filled.extend(replacement.into_iter().map(|token| TokenWithSpan::new(token, *span)));
    }
    Ok(filled)
}

fn fill_text(mut text: &str, settings: &Settings, at: Location) -> Result<String, PlanError> {
    let mut filled = String::new();
    while let Some((before, after)) = text.split_once("${") {
        let Some((name, rest)) = after.split_once('}') else {
            return Err(PlanError::new(at, "this `${` is never closed with `}`"));
        };
        filled += before;
        filled += &look_up(name, settings, at)?.text();
        text = rest;
    }
    Ok(filled + text)
}

fn look_up<'a>(name: &str, settings: &'a Settings, at: Location) -> Result<&'a Value, PlanError> {
    settings.get(name).ok_or_else(|| {
        let close = suggestion(name, settings.keys().map(String::as_str));
        let help = close.unwrap_or(format!("add it to weir.toml, or pass --set {name}=VALUE"));
        PlanError::new(at, format!("there is no setting `{name}`")).with_help(help)
    })
}
