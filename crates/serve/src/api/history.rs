//! The paths that give a dataset page by page, or all of it as CSV.

use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures_util::future::try_join;
use serde_json::{Value, json};

use super::export;
use super::input::{Asked, Fields};
use crate::app::App;
use crate::error::{Refusal, Result};
use crate::permission::MayRead;
use crate::store::datasets::{self, Interval};
use crate::store::{Cursor, Dataset, Kind, Query, Search, Source};
use crate::time;

pub const DEFAULT_LIMIT: u64 = 100;
pub const MAX_LIMIT: u64 = 1000;
/// An offset costs ClickHouse every row before it.
pub const MAX_JUMP_ROWS: u64 = 10_000;
const RULES_SINCE_MS: i64 = 7 * 86_400_000;

/// Each is served at `/v1/<name>` and `/v1/<name>.csv`.
pub const NAMED: [&str; 9] = [
    "alerts",
    "queue",
    "reviews",
    "decisions",
    "list-edits",
    "hot-keys",
    "prices",
    "candles",
    "index-candles",
];

/// Whether the path ends in `.csv`, and what comes before that.
pub fn split_format(path: &str) -> (&str, bool) {
    path.strip_suffix(".csv").map_or((path, false), |name| (name, true))
}

pub async fn named(path: String, MayRead(app): MayRead, Asked(mut fields): Asked) -> Result<Response> {
    let (name, is_csv) = split_format(&path);
    let mut interval = || Interval::named(fields.take("interval").as_deref()).map_err(Refusal::invalid);
    let query = match name {
        "alerts" => selection(datasets::alerts(), &mut fields)?,
        "queue" => queue(&mut fields)?,
        "reviews" => selection(datasets::reviews(), &mut fields)?,
        "decisions" => {
            Query { search: search("inputs", &mut fields), ..selection(datasets::decisions(), &mut fields)? }
        }
        "list-edits" => selection(datasets::list_edits(), &mut fields)?,
        "hot-keys" => selection(app.store.table("hot_keys").await?, &mut fields)?,
        "prices" => selection(app.store.table("index_prices").await?, &mut fields)?,
        "candles" => selection(datasets::candles(interval()?), &mut fields)?,
        _ => selection(datasets::index_candles(interval()?), &mut fields)?,
    };
    answer(app, name, is_csv, query, fields).await
}

pub async fn tables(MayRead(app): MayRead, Asked(fields): Asked) -> Result<Json<Value>> {
    fields.finish()?;
    let _place = app.place_for_query()?;
    let tables = app.store.tables().await?;
    let rows = tables.iter().filter(|table| table.name != "reviews").map(|table| {
        let Dataset { name, columns, time, .. } = Dataset::of(table);
        json!({"name": name, "columns": columns, "time": time, "holds_alerts": table.holds_alerts()})
    });
    Ok(Json(json!({"rows": Vec::from_iter(rows)})))
}

pub async fn table(
    MayRead(app): MayRead,
    Path(path): Path<String>,
    Asked(mut fields): Asked,
) -> Result<Response> {
    let (name, is_csv) = split_format(&path);
    let query = selection(app.store.table(name).await?, &mut fields)?;
    answer(app, name, is_csv, query, fields).await
}

pub async fn rules(MayRead(app): MayRead, Asked(mut fields): Asked) -> Result<Json<Value>> {
    let from_ms = fields.time_ms("from")?.unwrap_or(time::now_ms() - RULES_SINCE_MS);
    fields.finish()?;
    let _place = app.place_for_query()?;
    Ok(Json(json!({"rows": app.store.rules(from_ms).await?})))
}

/// `fields` are those that `query` has not taken.
pub async fn answer(
    app: Arc<App>,
    name: &str,
    is_csv: bool,
    mut query: Query,
    mut fields: Fields,
) -> Result<Response> {
    if is_csv {
        fields.finish()?;
        return export::csv(app, name, query).await;
    }
    // These are worked out whole for every page, so counting and jumping cost little more.
    let is_counted = matches!(query.dataset.source, Source::Queue | Source::List);
    let limit = fields.number("limit", 1..=MAX_LIMIT)?.unwrap_or(DEFAULT_LIMIT);
    match (fields.number("page", 1..=u32::MAX.into())?, fields.take("cursor")) {
        (Some(_), Some(_)) => return Err(Refusal::invalid("give `page` or `cursor`, not both")),
        (Some(page), _) if page * limit > MAX_JUMP_ROWS && !is_counted => {
            let message =
                format!("`page` reaches the first {MAX_JUMP_ROWS} rows; past them, follow `next_cursor`");
            return Err(Refusal::invalid(message));
        }
        (Some(page), _) => query.offset = ((page - 1) * limit) as usize,
        (_, cursor) => query.after = cursor.map(|cursor| cursor_in(&cursor, &query.dataset)).transpose()?,
    }
    fields.finish()?;
    query.limit = limit as usize;
    let _place = app.place_for_query()?;
    let total = async { if is_counted { app.store.count(&query).await.map(Some) } else { Ok(None) } };
    let (page, total) = try_join(app.store.page(&query), total).await?;
    let next_cursor = page.next.map(|next| BASE64_URL_SAFE_NO_PAD.encode(json!(next).to_string()));
    let mut body = json!({"rows": page.rows, "next_cursor": next_cursor});
    if let Some(total) = total {
        body["total"] = total.into();
    }
    Ok(Json(body).into_response())
}

/// Pasted text often has a space at its end.
pub fn search(column: &'static str, fields: &mut Fields) -> Option<Search> {
    let text = fields.take("search")?.trim().to_owned();
    (!text.is_empty()).then_some(Search { column, text })
}

fn queue(fields: &mut Fields) -> Result<Query> {
    let (status, rule) = (fields.take("status").unwrap_or("open".to_owned()), fields.take("rule"));
    let mut query = Query { search: search("subject", fields), ..selection(datasets::queue(), fields)? };
    query.equal.extend(rule.map(|rule| ("rules".to_owned(), rule)));
    match status.as_str() {
        "all" => Ok(query),
        "open" | "confirmed" | "lifted" => Ok(query.with("status", &status)),
        _ => Err(Refusal::invalid("`status` is open, confirmed, lifted or all")),
    }
}

/// Which rows are wanted, and in which order. A column may have `column.` before its name, and must if it is
/// called like a parameter.
fn selection(dataset: Dataset, fields: &mut Fields) -> Result<Query> {
    const PARAMETERS: [&str; 6] = ["from", "to", "order", "limit", "page", "cursor"];
    let mut equal = Vec::new();
    for column in
        dataset.columns.iter().filter(|column| !matches!(column.kind, Kind::Time | Kind::Json | Kind::Texts))
    {
        let bare = (!PARAMETERS.contains(&column.name.as_str())).then(|| column.name.clone());
        for name in bare.into_iter().chain([format!("column.{}", column.name)]) {
            equal.extend(fields.take(&name).map(|value| (column.name.clone(), value)));
        }
    }
    let (from_ms, to_ms) = (fields.time_ms("from")?, fields.time_ms("to")?);
    if dataset.time.is_none() && from_ms.or(to_ms).is_some() {
        return Err(Refusal::invalid(
            "`from` and `to` need a time that is never null, and this table has none",
        ));
    }
    let is_descending = match fields.take("order").as_deref() {
        None => dataset.time.is_some(),
        Some("desc") => true,
        Some("asc") => false,
        Some(_) => return Err(Refusal::invalid("`order` is asc or desc")),
    };
    Ok(Query { equal, from_ms, to_ms, is_descending, ..Query::newest(dataset, 0) })
}

fn cursor_in(text: &str, dataset: &Dataset) -> Result<Cursor> {
    let cursor = BASE64_URL_SAFE_NO_PAD.decode(text).ok().and_then(|json| serde_json::from_slice(&json).ok());
    cursor
        .filter(|cursor: &Cursor| cursor.position.fits(dataset) && cursor.rows <= u32::MAX as usize)
        .ok_or_else(|| Refusal::invalid("`cursor` is not a `next_cursor` of this path"))
}
