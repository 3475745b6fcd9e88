//! Reading and editing the lists.

use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::{Value, json};
use weir_connectors::lists::{Action, Change, List, changes_in};

use super::history::{answer, search, split_format};
use super::input::{self, Asked, Fields};
use super::outcome::to_its_end;
use crate::app::App;
use crate::error::{Refusal, Result};
use crate::permission::{MayRead, MayReview};
use crate::store::{Query, datasets};
use crate::time;

const MAX_IMPORT_BYTES: usize = 32 << 20;
const MAX_LIFETIME_SECONDS: u64 = 100 * 366 * 86_400;

pub async fn all(MayRead(app): MayRead, Asked(fields): Asked) -> Result<Json<Value>> {
    fields.finish()?;
    app.store.await_lists().await?;
    let (lists, now_ms) = (&app.store.lists.lists, time::now_ms());
    let rows = lists.declared().iter().map(|list| {
        let mut row = json!(list);
        row["entries"] = lists.count(&list.name, |edit| edit.holds_at(now_ms)).into();
        row
    });
    Ok(Json(json!({"rows": Vec::from_iter(rows)})))
}

pub async fn entries(
    MayRead(app): MayRead,
    Path(path): Path<String>,
    Asked(mut fields): Asked,
) -> Result<Response> {
    let (name, is_csv) = split_format(&path);
    let dataset = datasets::list(&find(&app, name)?.name);
    app.store.await_lists().await?;
    let query =
        Query { search: search("value", &mut fields), is_descending: false, ..Query::newest(dataset, 0) };
    answer(app, name, is_csv, query, fields).await
}

pub async fn edit(
    may: MayReview,
    Path(path): Path<String>,
    Asked(mut asked): Asked,
    body: Body,
) -> Result<Json<Value>> {
    let (name, is_csv) = split_format(&path);
    let list = find(&may.app, name)?;
    let (editor, changes) = if is_csv {
        (may.name_or(asked.optional_id("editor")?, "editor")?, imported(&may.app, list.clone(), body).await?)
    } else {
        let known = ["value", "action", "expires_at", "expires_in_seconds", "note", "editor"];
        let mut fields = input::posted(body, &known).await?;
        (may.name_or(fields.optional_id("editor")?, "editor")?, vec![change(&mut fields)?])
    };
    asked.finish()?;
    let changed = to_its_end(carry_out(may.app, list, changes, editor)).await?;
    Ok(Json(json!({"changed": changed})))
}

/// The record comes first, so that there is never a change without one.
async fn carry_out(app: Arc<App>, list: List, changes: Vec<Change>, editor: String) -> Result<usize> {
    let copy = &app.store.lists;
    app.store.await_lists().await?;
    let _turn = app.store.take_turn(&format!("list:{}", list.name)).await?;
    copy.catch_up().await?;
    let edits = copy.lists.edits(&list.name, changes, &editor, time::now_ms()).map_err(Refusal::invalid)?;
    let changed = edits.len();
    if changed > 0 {
        app.store.record_edits(&edits).await?;
        let unfinished =
            |_| Refusal::unavailable("the edit is recorded, but Redis did not take it; send it again");
        copy.publish(edits).await.map_err(unfinished)?;
    }
    Ok(changed)
}

fn change(fields: &mut Fields) -> Result<Change> {
    let action = match fields.take("action").as_deref() {
        None | Some("add") => Action::Add,
        Some("remove") => Action::Remove,
        Some(_) => return Err(Refusal::invalid("`action` is add or remove")),
    };
    let lifetime_s = fields.number("expires_in_seconds", 1..=MAX_LIFETIME_SECONDS)?;
    let expires_at_ms = match (fields.time_ms("expires_at")?, lifetime_s) {
        (Some(_), Some(_)) => {
            return Err(Refusal::invalid("give `expires_at` or `expires_in_seconds`, not both"));
        }
        (at_ms, seconds) => at_ms.or(seconds.map(|seconds| time::now_ms() + seconds as i64 * 1000)),
    };
    if action == Action::Remove && expires_at_ms.is_some() {
        return Err(Refusal::invalid("a removal has no expiry"));
    }
    Ok(Change {
        action,
        value: fields.id("value")?,
        expires_at_ms,
        note: fields.take("note").unwrap_or_default(),
    })
}

/// Through a file, so that it is read just as the command line reads one.
async fn imported(app: &App, list: List, body: Body) -> Result<Vec<Change>> {
    let _place = app.exports.try_acquire().map_err(|_| Refusal::busy("imports and exports"))?;
    let bytes = input::body(body, MAX_IMPORT_BYTES).await?;
    let read = move || {
        let no_room =
            |error| Refusal::unavailable(format!("the server cannot write a temporary file: {error}"));
        let file = tempfile::NamedTempFile::new().map_err(no_room)?;
        std::fs::write(&file, &bytes).map_err(no_room)?;
        let path = file.path().display().to_string();
        changes_in(file.path(), &list)
            .map_err(|fault| Refusal::invalid(fault.to_string().replace(&path, "the file")))
    };
    tokio::task::spawn_blocking(read).await.map_err(|_| Refusal::stopping())?
}

fn find(app: &App, name: &str) -> Result<List> {
    app.store.lists.lists.find(name).cloned().map_err(|problem| Refusal::new(StatusCode::NOT_FOUND, problem))
}
