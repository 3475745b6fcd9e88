//! Reads the fields of a JSON object into columns.

use std::borrow::Cow;
use std::fmt;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::arrow::error::ArrowError;
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::column::Column;
use super::time::TimeFormat;

const MAX_NESTING: usize = 128;
const EXCERPT_CHARS: usize = 60;

pub(super) struct Object {
    names: Vec<String>,
    fields: Vec<Field>,
}

struct Field {
    nullable: bool,
    /// Takes any value as it was written.
    is_json: bool,
    column: Column,
}

/// A field's JSON text, and whether its name had the declared letter case.
pub(super) type Found<'a> = Option<(&'a str, bool)>;

impl Object {
    /// Takes each field's name and type, whether it may be null, and whether it is `JSON`.
    pub fn new<'a>(
        fields: impl Iterator<Item = (&'a str, &'a DataType, bool, bool)>,
        time_format: TimeFormat,
        rows: usize,
    ) -> Self {
        let fields = fields.map(|(name, data_type, nullable, is_json)| {
            (name.to_owned(), Field { nullable, is_json, column: Column::new(data_type, time_format, rows) })
        });
        let (names, fields) = fields.unzip();
        Self { names, fields }
    }

    /// Appends a row. After an error the columns are uneven until truncated.
    pub fn push<'a>(&mut self, text: &'a str, found: &mut Vec<Found<'a>>) -> Result<(), String> {
        found.clear();
        found.resize(self.names.len(), None);
        let mut parser = serde_json::Deserializer::from_str(text);
        parser
            .deserialize_map(Fields { names: &self.names, found })
            .map_err(|error| syntax_problem(text, &error))?;
        parser.end().map_err(|error| {
            format!(
                "there is more after the JSON object, at column {}; a record is one object",
                error.column()
            )
        })?;
        for ((name, field), found) in self.names.iter().zip(&mut self.fields).zip(found) {
            let raw = found.map_or("null", |(raw, _)| raw);
            let pushed = if field.is_json && raw != "null" {
                field.column.push_text(raw).map(|()| true)
            } else {
                field.column.push(raw)
            };
            let is_present =
                pushed.map_err(|problem| format!("`{name}` is {}, which {problem}", excerpt(raw)))?;
            if !is_present && !field.nullable {
                return Err(format!("the required field `{name}` is missing or empty"));
            }
        }
        Ok(())
    }

    pub fn push_nulls(&mut self) {
        self.fields.iter_mut().for_each(|field| field.column.push_null());
    }

    pub fn truncate(&mut self, rows: usize) {
        self.fields.iter_mut().for_each(|field| field.column.truncate(rows));
    }

    pub fn finish(self) -> Result<Vec<ArrayRef>, ArrowError> {
        self.fields.into_iter().map(|field| field.column.finish()).collect()
    }
}

struct Fields<'s, 'a> {
    names: &'s [String],
    found: &'s mut [Found<'a>],
}

impl<'a> Visitor<'a> for Fields<'_, 'a> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<(), M::Error> {
        let mut likely = 0;
        while let Some(field) = map.next_key_seed(Name { names: self.names, likely })? {
            let raw = map.next_value::<&RawValue>()?.get();
            if raw.len() > MAX_NESTING && nests_too_deep(raw) {
                return Err(M::Error::custom(format!("it nests deeper than {MAX_NESTING} levels")));
            }
            let Some((field, is_exact)) = field else { continue };
            match self.found[field] {
                Some((_, true)) if !is_exact => {}
                // Parsers disagree on which of the two counts.
                Some((earlier, was_exact)) if was_exact == is_exact && earlier != raw => {
                    return Err(M::Error::custom(format!(
                        "`{}` has two different values",
                        self.names[field]
                    )));
                }
                _ => self.found[field] = Some((raw, is_exact)),
            }
            likely = field + 1;
        }
        Ok(())
    }
}

/// Finds a key among the declared names, trying first the one after the last that was found.
struct Name<'s> {
    names: &'s [String],
    likely: usize,
}

impl<'a> DeserializeSeed<'a> for Name<'_> {
    type Value = Option<(usize, bool)>;

    fn deserialize<D: Deserializer<'a>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_str(self)
    }
}

impl Visitor<'_> for Name<'_> {
    type Value = Option<(usize, bool)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a field name")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        if self.names.get(self.likely).is_some_and(|name| name == key) {
            return Ok(Some((self.likely, true)));
        }
        let exact = self.names.iter().position(|name| name == key).map(|field| (field, true));
        Ok(exact.or_else(|| {
            self.names.iter().position(|name| name.eq_ignore_ascii_case(key)).map(|field| (field, false))
        }))
    }
}

fn syntax_problem(text: &str, error: &serde_json::Error) -> String {
    if !text.trim_start().starts_with('{') {
        format!("the record is not a JSON object: it starts with {}", excerpt(text))
    } else if error.is_eof() {
        "the JSON is cut off".to_owned()
    } else {
        format!("the JSON is invalid: {error}")
    }
}

/// `raw` is valid JSON.
fn nests_too_deep(raw: &str) -> bool {
    let (mut depth, mut in_string, mut bytes) = (0, false, raw.bytes());
    while let Some(byte) = bytes.next().filter(|_| raw.starts_with(['[', '{']) && depth < MAX_NESTING) {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
    }
    depth >= MAX_NESTING
}

/// The text of a valid JSON string.
pub(super) fn unquote(raw: &str) -> Result<Cow<'_, str>, String> {
    if raw.bytes().any(|byte| byte == b'\\') {
        serde_json::from_str(raw)
            .map(Cow::Owned)
            .map_err(|_| "has an escape that is not valid Unicode".to_owned())
    } else {
        Ok(Cow::Borrowed(&raw[1..raw.len() - 1]))
    }
}

/// The JSON text of each item of an array.
pub(super) fn items(text: &str) -> Result<impl Iterator<Item = &str>, String> {
    let items: Vec<&RawValue> = serde_json::from_str(text).map_err(|_| "is not an array")?;
    Ok(items.into_iter().map(RawValue::get))
}

pub(super) fn excerpt(text: &str) -> String {
    let start: String =
        text.chars().take(EXCERPT_CHARS).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect();
    if text.chars().nth(EXCERPT_CHARS).is_some() { start + "…" } else { start }
}
