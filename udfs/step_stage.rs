use arroyo_udf_plugin::udf;

/// The position of a step in its kind's flow, from 1. Null if either is unknown.
/// `flows` is written like `order: pending > paid + packed > shipped; sync: started > done`.
#[udf]
fn step_stage(flows: &str, kind: &str, step: &str) -> Option<i64> {
    let (_, flow) =
        flows.split(';').filter_map(|flow| flow.split_once(':')).find(|(name, _)| name.trim() == kind)?;
    let position = flow.split('>').position(|stage| stage.split('+').any(|name| name.trim() == step))?;
    Some(position as i64 + 1)
}
