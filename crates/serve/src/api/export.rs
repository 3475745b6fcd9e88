//! A whole dataset as CSV, read page by page so that its size costs neither memory nor query time.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::sync::mpsc;

use super::history::selection;
use super::input::Asked;
use crate::error::{Refusal, Result};
use crate::permission::MayRead;
use crate::store::datasets::Dataset;
use crate::store::{Position, Query, Row, Store};

const PAGE_ROWS: usize = 10_000;
const READER_PATIENCE: Duration = Duration::from_secs(60);

enum Piece {
    Lines(String),
    End,
}

pub async fn csv(
    dataset: &'static Dataset,
    MayRead(app): MayRead,
    Asked(mut fields): Asked,
) -> Result<Response> {
    let query = Query { limit: PAGE_ROWS, ..selection(dataset, &mut fields)? };
    fields.finish()?;
    let place = Arc::clone(&app.exports).try_acquire_owned().map_err(|_| Refusal::busy("exports"))?;
    // Read before the status is sent, so that most faults get a proper answer.
    let first_page = app.store.rows(&query).await?;
    let (sender, mut pieces) = mpsc::channel(1);
    tokio::spawn(async move {
        write(&app.store, query, first_page, &sender).await;
        drop(place);
    });
    // A later fault breaks the connection, so that part of a file cannot pass for all of it.
    let body = futures_util::stream::poll_fn(move |context| {
        pieces.poll_recv(context).map(|piece| match piece {
            Some(Piece::Lines(lines)) => Some(Ok(lines)),
            Some(Piece::End) => None,
            None => Some(Err(Refusal::unavailable("the export was cut short"))),
        })
    });
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{}.csv\"", dataset.name)),
    ];
    Ok((headers, Body::from_stream(body)).into_response())
}

/// None if it had to give up.
async fn write(store: &Store, mut query: Query, mut rows: Vec<Row>, out: &mpsc::Sender<Piece>) -> Option<()> {
    let columns = query.dataset.column_names();
    let mut lines = columns.join(",") + "\r\n";
    loop {
        for row in &rows {
            lines += &Vec::from_iter(columns.iter().map(|name| cell(row.get(*name)))).join(",");
            lines += "\r\n";
        }
        if !lines.is_empty() {
            out.send_timeout(Piece::Lines(std::mem::take(&mut lines)), READER_PATIENCE).await.ok()?;
        }
        if rows.len() < query.limit {
            return out.send_timeout(Piece::End, READER_PATIENCE).await.ok();
        }
        query.after = rows.last().map(|row| Position::of(row, query.dataset));
        rows = store.rows(&query).await.ok()?;
    }
}

/// Text is always quoted, and gets an apostrophe first if a spreadsheet could take it for a formula.
fn cell(value: Option<&Value>) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(text)) => {
            let is_risky = text.starts_with(['\t', '\r', '\n', '\''])
                || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
            format!("\"{}{}\"", if is_risky { "'" } else { "" }, text.replace('"', "\"\""))
        }
        Some(number) => number.to_string(),
    }
}
