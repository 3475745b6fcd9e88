//! The settings that put rules and checks in shadow. A misspelt name would leave its rule live.

use anyhow::{Result, bail};
use weir_plan::suggestion;

use crate::files::TextFile;

pub const SHADOW_RULES: &str = "shadow_rules";
pub const SHADOW_CHECKS: &str = "shadow_checks";

/// Whether the SQL has `text` in quotes, as it has the name of a rule or a reason.
pub(crate) fn spells(file: &TextFile, text: &str) -> bool {
    file.text.contains(&format!("'{text}'"))
}

pub(crate) fn check_rules(names: &[String], pipelines: &[TextFile]) -> Result<()> {
    match names.iter().find(|name| !pipelines.iter().any(|file| spells(file, name))) {
        Some(name) => bail!("{SHADOW_RULES} has `{name}`, but no pipeline writes '{name}' as a rule"),
        None => Ok(()),
    }
}

pub(crate) fn check_checks(names: &[String], checks: &[TextFile]) -> Result<()> {
    for name in names {
        let (check, reason) =
            name.split_once('.').map_or((&name[..], None), |(check, reason)| (check, Some(reason)));
        let Some(file) = checks.iter().find(|file| file.stem() == check) else {
            let known = Vec::from_iter(checks.iter().map(TextFile::stem));
            let help = suggestion(check, known.iter().map(String::as_str)).map(|help| format!("; {help}"));
            bail!(
                "{SHADOW_CHECKS} has `{name}`, but there is no check `{check}`{}",
                help.unwrap_or_default()
            );
        };
        if let Some(reason) = reason.filter(|reason| !spells(file, reason)) {
            bail!("{SHADOW_CHECKS} has `{name}`, but {} has no reason '{reason}'", file.path.display());
        }
    }
    Ok(())
}
