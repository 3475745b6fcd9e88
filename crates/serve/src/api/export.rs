//! A whole dataset as CSV, read page by page so that its size costs neither memory nor query time.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::sync::mpsc;
use weir_connectors::format::defused_cell;

use crate::app::App;
use crate::error::{Refusal, Result};
use crate::store::{Column, Kind, Page, Query, Store};

const PAGE_ROWS: usize = 10_000;
const READER_PATIENCE: Duration = Duration::from_secs(60);

enum Piece {
    Lines(String),
    End,
}

pub async fn csv(app: Arc<App>, name: &str, query: Query) -> Result<Response> {
    let query = Query { limit: PAGE_ROWS, ..query };
    let place = Arc::clone(&app.exports).try_acquire_owned().map_err(|_| Refusal::busy("exports"))?;
    // Read before the status is sent, so that most faults get a proper answer.
    let first_page = app.store.page(&query).await?;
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
    let file = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_");
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{file}.csv\"")),
    ];
    Ok((headers, Body::from_stream(body)).into_response())
}

/// None if it had to give up.
async fn write(store: &Store, mut query: Query, mut page: Page, out: &mpsc::Sender<Piece>) -> Option<()> {
    let columns = query.dataset.columns.clone();
    let mut lines = Vec::from_iter(columns.iter().map(heading)).join(",") + "\r\n";
    loop {
        for row in &page.rows {
            lines += &Vec::from_iter(columns.iter().map(|column| cell(row.get(&column.name), column.kind)))
                .join(",");
            lines += "\r\n";
        }
        if !lines.is_empty() {
            out.send_timeout(Piece::Lines(std::mem::take(&mut lines)), READER_PATIENCE).await.ok()?;
        }
        let Some(next) = page.next else { return out.send_timeout(Piece::End, READER_PATIENCE).await.ok() };
        query.after = Some(next);
        page = store.page(&query).await.ok()?;
    }
}

fn heading(Column { name, .. }: &Column) -> String {
    let is_plain = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    if is_plain { name.clone() } else { defused_cell(name) }
}

/// Text is always quoted. Arrays and objects are JSON.
fn cell(value: Option<&Value>, kind: Kind) -> String {
    match value {
        None | Some(Value::Null) => String::new(),
        Some(Value::String(digits))
            if matches!(kind, Kind::Decimal | Kind::Number) && digits.parse::<f64>().is_ok() =>
        {
            digits.clone()
        }
        Some(Value::String(text)) => defused_cell(text),
        Some(nested @ (Value::Array(_) | Value::Object(_))) => defused_cell(&nested.to_string()),
        Some(plain) => plain.to_string(),
    }
}
