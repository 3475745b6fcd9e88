//! One page of a dataset.

use axum::Json;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Serialize;

use super::input::{Asked, Fields};
use crate::error::{Refusal, Result};
use crate::permission::MayRead;
use crate::store::datasets::{Dataset, Interval};
use crate::store::{Position, Query, Row};

pub const DEFAULT_LIMIT: u64 = 100;
pub const MAX_LIMIT: u64 = 1000;
/// An offset costs ClickHouse every row before it.
pub const MAX_JUMP_ROWS: u64 = 10_000;

#[derive(Serialize)]
pub struct Page {
    rows: Vec<Row>,
    next_cursor: Option<String>,
}

pub async fn page(
    dataset: &'static Dataset,
    MayRead(app): MayRead,
    Asked(mut fields): Asked,
) -> Result<Json<Page>> {
    let mut query = selection(dataset, &mut fields)?;
    let limit = fields.number("limit", 1..=MAX_LIMIT)?.unwrap_or(DEFAULT_LIMIT);
    match (fields.number("page", 1..=u32::MAX.into())?, fields.take("cursor")) {
        (Some(_), Some(_)) => return Err(Refusal::invalid("give `page` or `cursor`, not both")),
        (Some(page), _) if page * limit > MAX_JUMP_ROWS => {
            let message =
                format!("`page` reaches the first {MAX_JUMP_ROWS} rows; past them, follow `next_cursor`");
            return Err(Refusal::invalid(message));
        }
        (Some(page), _) => query.offset = ((page - 1) * limit) as usize,
        (_, cursor) => query.after = cursor.map(|cursor| position(&cursor, dataset)).transpose()?,
    }
    fields.finish()?;
    // One row more tells whether there is another page.
    query.limit = limit as usize + 1;
    let _place = app.queries.try_acquire().map_err(|_| Refusal::busy("queries"))?;
    let mut rows = app.store.rows(&query).await?;
    let has_more = rows.len() == query.limit;
    rows.truncate(limit as usize);
    let last = rows.last().filter(|_| has_more).map(|row| Position::of(row, dataset));
    let next_cursor = last.map(|last| BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(last).to_string()));
    Ok(Json(Page { rows, next_cursor }))
}

/// Which rows are wanted, and in which order.
pub fn selection(dataset: &'static Dataset, fields: &mut Fields) -> Result<Query> {
    let interval = if dataset.has_intervals { fields.take("interval") } else { None };
    Ok(Query {
        interval: Interval::named(interval.as_deref()).map_err(Refusal::invalid)?,
        equal: dataset.filters.iter().filter_map(|&name| Some((name, fields.take(name)?))).collect(),
        from_ms: fields.time_ms("from")?,
        to_ms: fields.time_ms("to")?,
        is_newest_first: match fields.take("order").as_deref() {
            None | Some("desc") => true,
            Some("asc") => false,
            Some(_) => return Err(Refusal::invalid("`order` is asc or desc")),
        },
        ..Query::newest(dataset, 0)
    })
}

fn position(cursor: &str, dataset: &Dataset) -> Result<Position> {
    let position =
        BASE64_URL_SAFE_NO_PAD.decode(cursor).ok().and_then(|json| serde_json::from_slice(&json).ok());
    position
        .filter(|Position(time_ms, identity)| {
            identity.len() == dataset.identity.len() && crate::time::COMPARABLE_MS.contains(time_ms)
        })
        .ok_or_else(|| Refusal::invalid("`cursor` is not a `next_cursor` of this path"))
}
