//! `${name}` in SQL. Values go in after tokenizing, so none can close a quote or add a clause.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan};

use crate::error::{PlanError, suggestion};

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Text(String),
    Integer(i64),
    /// With a fraction or an exponent, as SQL spells it.
    Number(String),
    Boolean(bool),
}

impl Value {
    /// A finite number, with every digit that `text` gives it.
    pub fn number(text: &str) -> Option<Self> {
        let text = text.trim().replace('_', "");
        if let Ok(integer) = text.parse() {
            return Some(Self::Integer(integer));
        }
        let float = text.parse().ok().filter(|float: &f64| float.is_finite())?;
        if text.contains(['e', 'E']) {
            let is_moderate = float == 0.0 || (1e-20..1e20).contains(&float.abs());
            return Some(Self::Number(match is_moderate {
                true if float.fract() == 0.0 => format!("{float:.1}"),
                true => format!("{float}"),
                false => format!("{float:e}"),
            }));
        }
        Some(Self::Number(match text.trim_start_matches('+').split_once('.') {
            Some((whole, fraction)) => format!("{whole}.{:0<1}", fraction.trim_end_matches('0')),
            None => text.trim_start_matches('+').to_owned(),
        }))
    }

    /// The value as it reads inside a quoted string.
    pub fn text(&self) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Integer(number) => number.to_string(),
            Self::Number(digits) => digits.clone(),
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

/// Names the settings in those `lines` that are numbers in quotes, which is the likely cause of `error`.
pub(crate) fn blame_quoted_numbers(
    error: PlanError,
    sql: &str,
    lines: Range<u64>,
    settings: &Settings,
) -> PlanError {
    let statement = (1..).zip(sql.lines()).filter(|(line, _)| *line == lines.start || lines.contains(line));
    let unquoted = statement.flat_map(|(_, line)| line.split('\'').step_by(2));
    let is_quoted_number = |name: &String| matches!(settings.get(name), Some(Value::Text(text)) if Value::number(text).is_some());
    match unquoted.flat_map(setting_names).find(is_quoted_number) {
        Some(name) if error.help.is_none() => {
            error.with_help(format!("the setting `{name}` is text; for a number, write it without quotes"))
        }
        _ => error,
    }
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
