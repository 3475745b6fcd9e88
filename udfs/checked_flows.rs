use arroyo_udf_plugin::udf;

/// Passes flows like `order: pending > paid + packed > shipped; sync: started > done` through.
/// On a constant it runs while the pipeline is planned, so a typo stops the start.
#[udf]
fn checked_flows(flows: &str) -> String {
    let mut kinds = Vec::new();
    for flow in flows.split(';').map(str::trim).filter(|flow| !flow.is_empty()) {
        let (kind, stages) = flow.split_once(':').unwrap_or((flow, ""));
        let steps: Vec<&str> = stages.split(['>', '+']).map(str::trim).collect();
        let is_name = |step: &&str| !step.is_empty() && !step.contains([':', ',', ' ', '\n']);
        assert!(
            steps.iter().all(is_name),
            "`{flow}` is no flow; write kind: first > second + parallel > last"
        );
        assert!((1..steps.len()).all(|at| !steps[..at].contains(&steps[at])), "`{flow}` has a step twice");
        assert!(!stages.rsplit('>').next().unwrap_or("").contains('+'), "`{flow}` must end in a single step");
        assert!(!kinds.contains(&kind.trim()), "`{kind}` has two flows");
        kinds.push(kind.trim());
    }
    flows.to_owned()
}
