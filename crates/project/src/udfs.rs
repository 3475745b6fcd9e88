//! The shipped UDFs, which are compiled in, and a project's own, which are compiled on first use.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use weir_plan::Functions;
use weir_udf::{Function, UdfFile};

use crate::shipped::Shipped;

pub struct Udf {
    pub file: UdfFile,
    pub function: Function,
    /// Whether it was compiled from the project's file, which is then not one that Weir ships.
    is_own: bool,
}

/// The functions that `sql` may call. One of the project's `own` replaces a shipped one of its name.
pub fn available(shipped: &Shipped, sql: &str, own: &[UdfFile]) -> Result<Vec<Udf>> {
    let mut udfs: Vec<Udf> = Vec::new();
    let sql = sql.to_lowercase();
    // A half-written file must not stop the pipelines that do not use it.
    for file in own.iter().filter(|file| file.function_name().is_some_and(|name| sql.contains(&name))) {
        if shipped.superseded_udfs.contains(&file.digest().as_str()) {
            continue;
        }
        let compiled_in = shipped.udfs.iter().find(|udf| udf.source.lines().eq(file.source.lines()));
        let function = match compiled_in {
            Some(compiled_in) => Function::new(compiled_in.entry).map_err(|problem| anyhow!(problem))?,
            None => file.load(&cache()?)?,
        };
        if let Some(earlier) = udfs.iter().find(|udf| udf.function == function) {
            bail!(
                "{} and {} both define `{}`",
                earlier.file.path.display(),
                file.path.display(),
                function.name
            );
        }
        udfs.push(Udf { file: file.clone(), function, is_own: compiled_in.is_none() });
    }
    for compiled_in in shipped.udfs {
        let function = Function::new(compiled_in.entry).map_err(|problem| anyhow!(problem))?;
        if udfs.iter().all(|udf| udf.function != function) {
            let file = UdfFile {
                path: format!("udfs/{}.rs", function.name).into(),
                source: compiled_in.source.to_owned(),
            };
            udfs.push(Udf { file, function, is_own: false });
        }
    }
    Ok(udfs)
}

pub(crate) fn functions(udfs: &[Udf]) -> Functions {
    let mut functions = Functions::default();
    for udf in udfs {
        weir_udf::register(&udf.function, &mut functions);
        if udf.is_own {
            functions.own_sources.insert(udf.function.name.to_string(), udf.file.digest());
        }
    }
    functions
}

fn cache() -> Result<PathBuf> {
    let cache = std::env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(cache.context("compiled UDFs are kept under HOME or XDG_CACHE_HOME; set one")?.join("weir/udfs"))
}
