//! What is compared: two files, or one file under several values of a setting.

use anyhow::{Context, Result, bail};
use weir_plan::{setting_names, suggestion};
use weir_project::{Project, SHADOW_CHECKS, SHADOW_RULES, Settings, TextFile};

const MAX_VALUES: usize = 50;

pub struct Version {
    pub label: String,
    pub file: TextFile,
    pub is_check: bool,
    pub settings: Settings,
}

/// The first is what the others are held against. `varied` is `NAME=VALUES`. Nothing is in shadow.
pub fn versions(project: &Project, varied: Option<&str>) -> Result<Vec<Version>> {
    let mut settings = project.settings.clone();
    settings.assign(SHADOW_RULES, "")?;
    settings.assign(SHADOW_CHECKS, "")?;
    let (files, is_check) = match (&project.files[..], &project.checks[..]) {
        (files, []) => (files, false),
        ([], checks) => (checks, true),
        _ => bail!("a pipeline cannot be compared with a check"),
    };
    let version =
        |label, file: &TextFile, settings| Version { label, file: file.clone(), is_check, settings };
    let (file, varied) = match (files, varied) {
        ([_, _], None) => {
            return Ok(files
                .iter()
                .map(|file| version(file.path.display().to_string(), file, settings.clone()))
                .collect());
        }
        ([file], Some(varied)) => (file, varied),
        _ => bail!("name two files, or one file and --vary NAME=VALUES"),
    };
    let (name, values) =
        varied.split_once('=').context("--vary takes NAME=VALUES, as in max_networks=2..6")?;
    let used = setting_names(&file.text);
    if !used.contains(name) {
        let help = suggestion(name, used.iter().map(String::as_str)).map(|help| format!("; {help}"));
        bail!("{} uses no setting `{name}`{}", file.path.display(), help.unwrap_or_default());
    }
    let label = |settings: &Settings| anyhow::Ok(format!("{name} = {}", settings.text(name)?));
    let mut all = vec![version(label(&settings)?, file, settings.clone())];
    for value in values_in(values)? {
        settings.assign(name, &value).with_context(|| format!("--vary {name}"))?;
        let label = label(&settings)?;
        if all.iter().all(|known| known.label != label) {
            all.push(version(label, file, settings.clone()));
        }
    }
    if all.len() == 1 {
        bail!("{} already; give --vary another value", all[0].label);
    }
    Ok(all)
}

/// `2,3.5,8`, or whole numbers as `2..6` or `0..100:25`, with both ends.
fn values_in(text: &str) -> Result<Vec<String>> {
    let mut values = Vec::new();
    for item in text.split(',').map(str::trim) {
        let Some((first, rest)) = item.split_once("..") else {
            values.push(item.to_owned());
            continue;
        };
        let (last, step) = rest.split_once(':').unwrap_or((rest, "1"));
        let (Ok(first), Ok(last), Ok(step @ 1..)) = (first.parse::<i64>(), last.parse(), step.parse()) else {
            bail!("--vary cannot read `{item}`; write a range of whole numbers as 2..6 or 0..100:25");
        };
        values.extend((first..=last).step_by(step).take(MAX_VALUES + 1).map(|value| value.to_string()));
    }
    if !(1..=MAX_VALUES).contains(&values.len()) {
        bail!("--vary takes 1 to {MAX_VALUES} values, and a range goes upwards");
    }
    Ok(values)
}
