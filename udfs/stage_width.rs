use arroyo_udf_plugin::udf;

/// How many steps run side by side at a stage of a kind's flow: 0 before its start and after its end.
#[udf]
fn stage_width(flows: &str, kind: &str, stage: i64) -> Option<i64> {
    let (_, flow) =
        flows.split(';').filter_map(|flow| flow.split_once(':')).find(|(name, _)| name.trim() == kind)?;
    let steps = usize::try_from(stage - 1).ok().and_then(|position| flow.split('>').nth(position));
    Some(steps.map_or(0, |steps| steps.split('+').count() as i64))
}
