//! Reads query strings and bodies, with errors that name the field.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde_json::value::RawValue;

use crate::error::{Refusal, Result};
use crate::time;

pub const MAX_BODY_BYTES: usize = 16 << 10;
const BODY_TIME: Duration = Duration::from_secs(10);
const MAX_ID_BYTES: usize = 1024;

/// Named values as text. Null and absent are the same.
pub struct Fields(BTreeMap<String, String>);

/// The query string.
pub struct Asked(pub Fields);

impl Fields {
    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// None if it is empty.
    pub fn optional_id(&mut self, name: &str) -> Result<Option<String>> {
        match self.take(name) {
            Some(id) if id.len() > MAX_ID_BYTES => {
                Err(Refusal::invalid(format!("`{name}` is longer than {MAX_ID_BYTES} bytes")))
            }
            id => Ok(id.filter(|id| !id.is_empty())),
        }
    }

    pub fn id(&mut self, name: &str) -> Result<String> {
        self.optional_id(name)?.ok_or_else(|| missing(name))
    }

    pub fn number(&mut self, name: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        let (least, most) = (range.start(), range.end());
        let wrong = || Refusal::invalid(format!("`{name}` must be a whole number from {least} to {most}"));
        let parse =
            |text: String| text.parse().ok().filter(|number| range.contains(number)).ok_or_else(wrong);
        self.take(name).map(parse).transpose()
    }

    pub fn time_ms(&mut self, name: &str) -> Result<Option<i64>> {
        let wrong = || {
            Refusal::invalid(format!(
                "`{name}` must be RFC 3339, as in 2026-01-31T09:00:00Z, or epoch milliseconds; in a URL, write + as %2B"
            ))
        };
        self.take(name).map(|text| time::parse(&text).ok_or_else(wrong)).transpose()
    }

    /// A misspelt filter must not pass for no filter.
    pub fn finish(self) -> Result<()> {
        match self.0.keys().next() {
            Some(name) => Err(Refusal::invalid(format!("`{name}` is not known here; see /openapi.json"))),
            None => Ok(()),
        }
    }
}

pub fn missing(name: &str) -> Refusal {
    Refusal::invalid(format!("`{name}` is required"))
}

impl<S: Sync> FromRequestParts<S> for Asked {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let mut fields = BTreeMap::new();
        for (name, value) in url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()) {
            if fields.insert(name.to_string(), Cow::into_owned(value)).is_some() {
                return Err(Refusal::invalid(format!("`{name}` is given twice")));
            }
        }
        Ok(Self(Fields(fields)))
    }
}

pub async fn body(body: Body, most_bytes: usize) -> Result<Bytes> {
    let bytes = tokio::time::timeout(BODY_TIME, axum::body::to_bytes(body, most_bytes)).await;
    let bytes = bytes.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))?;
    bytes.map_err(|_| {
        Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a body holds at most {most_bytes} bytes"))
    })
}

/// Reads a JSON object. As in events, numbers and strings stand in for each other, and only the
/// `known` fields are looked at.
pub async fn posted(body: Body, known: &[&str]) -> Result<Fields> {
    let bytes = self::body(body, MAX_BODY_BYTES).await?;
    let object: BTreeMap<String, &RawValue> = serde_json::from_slice(&bytes)
        .map_err(|error| Refusal::invalid(format!("the body must be a JSON object: {error}")))?;
    let mut fields = BTreeMap::new();
    for (name, value) in object.into_iter().filter(|(name, _)| known.contains(&name.as_str())) {
        let text = match value.get().as_bytes() {
            b"null" => continue,
            [b'-' | b'0'..=b'9', ..] => Ok(value.get().to_owned()),
            _ => serde_json::from_str(value.get()),
        };
        let text = text.map_err(|_| Refusal::invalid(format!("`{name}` must be a string or a number")))?;
        fields.insert(name, text);
    }
    Ok(Fields(fields))
}
