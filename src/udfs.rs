//! The shipped UDFs, which are compiled in, and a project's own, which are compiled on first use.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use weir_plan::Functions;
use weir_udf::abi::Entry;
use weir_udf::{Function, UdfFile};

#[path = "../udfs"]
mod files {
    pub mod cache_key;
    pub mod checked_flows;
    pub mod checked_weights;
    pub mod clamped_count;
    pub mod clamped_mean;
    pub mod exchange_weight;
    pub mod failures_before_success;
    pub mod ip_network;
    pub mod log_client;
    pub mod log_line;
    pub mod log_request;
    pub mod log_status;
    pub mod log_time;
    pub mod missing_links;
    pub mod percentile;
    pub mod plain_decimal;
    pub mod stage_width;
    pub mod step_stage;
    pub mod top_speed;
}

macro_rules! sources_and_entries {
    ($($name:ident),*) => {
        &[$((include_str!(concat!("../udfs/", stringify!($name), ".rs")), files::$name::weir_entry)),*]
    };
}

const SHIPPED: &[(&str, Entry)] = sources_and_entries!(
    cache_key,
    checked_flows,
    checked_weights,
    clamped_count,
    clamped_mean,
    exchange_weight,
    failures_before_success,
    ip_network,
    log_client,
    log_line,
    log_request,
    log_status,
    log_time,
    missing_links,
    percentile,
    plain_decimal,
    stage_width,
    step_stage,
    top_speed
);

pub struct Udf {
    pub file: UdfFile,
    pub function: Function,
}

/// The functions that `sql` may call. One of the project's `own` replaces a shipped one of its name.
pub fn available(sql: &str, own: &[UdfFile]) -> Result<Vec<Udf>> {
    let mut udfs: Vec<Udf> = Vec::new();
    let sql = sql.to_lowercase();
    // A half-written file must not stop the pipelines that do not use it.
    for file in own.iter().filter(|file| file.function_name().is_some_and(|name| sql.contains(&name))) {
        let function = match SHIPPED.iter().find(|(source, _)| source.lines().eq(file.source.lines())) {
            Some((_, entry)) => Function::new(*entry).map_err(|problem| anyhow!(problem))?,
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
        udfs.push(Udf { file: file.clone(), function });
    }
    for (source, entry) in SHIPPED {
        let function = Function::new(*entry).map_err(|problem| anyhow!(problem))?;
        if udfs.iter().all(|udf| udf.function != function) {
            let file =
                UdfFile { path: format!("udfs/{}.rs", function.name).into(), source: (*source).to_owned() };
            udfs.push(Udf { file, function });
        }
    }
    Ok(udfs)
}

pub fn functions(udfs: &[Udf]) -> Functions {
    let mut functions = Functions::default();
    udfs.iter().for_each(|udf| udf.function.register(&mut functions));
    functions
}

fn cache() -> Result<PathBuf> {
    let cache = std::env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(cache.context("compiled UDFs are kept under HOME or XDG_CACHE_HOME; set one")?.join("weir/udfs"))
}
