//! Looking up restrictions.

use axum::Json;
use serde_json::{Value, json};

use super::input::{Asked, Fields};
use crate::app::App;
use crate::error::{Refusal, Result};
use crate::permission::MayLookUp;
use crate::store::Subject;
use crate::time;

/// The network that the field `ip` names.
pub fn network(app: &App, fields: &mut Fields) -> Result<Option<String>> {
    let network =
        |ip: String| (app.network_of)(&ip).ok_or_else(|| Refusal::invalid("`ip` is not an IP address"));
    fields.optional_id("ip")?.map(network).transpose()
}

pub async fn look_up(MayLookUp(app): MayLookUp, Asked(mut fields): Asked) -> Result<Json<Value>> {
    let named = [
        ("user", fields.optional_id("user_id")?),
        ("ip", network(&app, &mut fields)?),
        ("device", fields.optional_id("device_id")?),
    ];
    let mut subjects =
        Vec::from_iter(named.into_iter().filter_map(|(kind, name)| Some(Subject::new(kind, &name?))));
    if let Some(name) = fields.take("subject") {
        subjects.push(Subject::new(&fields.id("subject_type")?, &name));
    }
    fields.finish()?;
    if subjects.is_empty() {
        return Err(Refusal::invalid("give `user_id`, `ip`, `device_id`, or `subject_type` with `subject`"));
    }
    let mut found = Vec::new();
    for subject in &subjects {
        let Some(restriction) = app.store.held_at(&subject.restriction_key()).await? else { continue };
        app.store.lists.refresh().await?;
        if app.store.lists.lists.allowing(&subject.kind, &subject.name, time::now_ms()).is_none() {
            found.push(json!({
                "subject_type": subject.kind,
                "subject": subject.name,
                "rule": restriction.alert().and_then(|mut alert| alert.remove("rule")),
                "restrict_until": restriction.until_ms.map(time::text),
            }));
        }
    }
    Ok(Json(json!({"restricted": !found.is_empty(), "restrictions": found})))
}
