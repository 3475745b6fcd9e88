use arroyo_udf_plugin::udf;

/// A name as a setting such as `task_flows` spells it, if that has it in any letter case.
/// Any other name stays as it is.
#[udf]
fn as_listed(name: &str, list: &str) -> String {
    let listed = || list.split([':', ';', '>', '+', ',']).map(str::trim);
    if listed().any(|listed| listed == name) {
        return name.to_owned();
    }
    let lower = name.to_lowercase();
    listed().find(|listed| listed.to_lowercase() == lower).unwrap_or(name).to_owned()
}
