//! From what the user typed to the files to read.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use weir_engine::Fault;

/// The file itself, or those that match it as a pattern. Rotated logs come oldest first.
pub fn expand(pattern: &str) -> Result<Vec<PathBuf>, Fault> {
    let path = Path::new(pattern);
    if path.is_dir() {
        return Err(Fault::Permanent(format!(
            "{pattern} is a folder; name its files, as in '{}'",
            path.join("*").display()
        )));
    } else if pattern == "-" || path.exists() {
        return Ok(vec![path.to_owned()]);
    }
    let mut paths = Vec::new();
    for found in glob::glob(pattern).into_iter().flatten() {
        let found = found.map_err(|error| Fault::Permanent(error.to_string()))?;
        paths.extend((!found.is_dir()).then_some(found));
    }
    if paths.is_empty() {
        return Err(Fault::Permanent(format!("there is no file {pattern}")));
    }
    paths.sort_by_cached_key(|path| (Reverse(age(path)), path.clone()));
    Ok(paths)
}

/// `access.log.2.gz` is older than `access.log.1`, and `access.log-20260131` than `access.log`.
fn age(path: &Path) -> u32 {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(".gz").trim_end_matches(".zst");
    let rotation =
        name.rsplit_once('.').and_then(|(_, number)| number.parse().ok().filter(|_| number.len() <= 4));
    rotation.unwrap_or(u32::from(name.ends_with(|c: char| c.is_ascii_digit())))
}
