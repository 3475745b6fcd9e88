//! The shipped UDFs, which are compiled in, and a project's own, which are compiled on first use.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use datafusion::arrow::array::{ArrayRef, AsArray, StringArray};
use datafusion::arrow::datatypes::DataType;
use weir_plan::{Functions, plain_message};
use weir_serve::NetworkRule;
use weir_udf::abi::Entry;
use weir_udf::{Function, UdfFile};

#[path = "../udfs"]
mod files {
    pub mod as_listed;
    pub mod cache_key;
    pub mod checked_flows;
    pub mod checked_log_format;
    pub mod checked_proxies;
    pub mod checked_weights;
    pub mod clamped_count;
    pub mod clamped_mean;
    pub mod exchange_weight;
    pub mod failures_before_success;
    pub mod id_order;
    pub mod ip_network;
    pub mod json_string;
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
    as_listed,
    cache_key,
    checked_flows,
    checked_log_format,
    checked_proxies,
    checked_weights,
    clamped_count,
    clamped_mean,
    exchange_weight,
    failures_before_success,
    id_order,
    ip_network,
    json_string,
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

/// The digests of files that `weir init` wrote in earlier releases. Such a copy is nobody's own
/// work, so the shipped function stands for it, and no Rust is needed to run the project.
/// When you change a file in udfs/, add its released digest here.
const SUPERSEDED: &[&str] = &[
    "0361ce01e8a36496f54ec69bc4ab691d4ebce95f3dbe83cf134026d778976a4b", // checked_weights
    "bc6e64ada8c55722e255dcab2b9ee0f256b1e27791448ad0497405c8b57be087", // exchange_weight
    "8b9bfb0081a50984d5aa9d7af9c16b72a6924dfb29a7aa764733fb43b376dc0c", // ip_network
    "5569539a762c3215690c0078403aa4345a41066641d4285e9bbdbe1dab8d572e", // log_client
    "9f756784f3e7640c06b422e2a1cca591f5e426a855b62953797b8c1b7b0ff9f0", // log_line
    "65dcf2ec53700da63cc5707bb2f3f73fcfed5d2c6650376497e8c9dd10daf15e", // log_status
];

pub const NETWORK_FUNCTION: &str = "ip_network";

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
        if SUPERSEDED.contains(&file.digest().as_str()) {
            continue;
        }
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
    udfs.iter().for_each(|udf| weir_udf::register(&udf.function, &mut functions));
    functions
}

/// The very function that the pipelines call, which a project may have replaced with its own.
pub fn network_rule(udfs: Vec<Udf>, proxies: String) -> Result<NetworkRule> {
    let find = |name: &str| {
        let udf = udfs.iter().find(|udf| udf.function.name == name);
        udf.map(|udf| udf.function.clone()).with_context(|| format!("there is no function {name}"))
    };
    let text = |text: &str| Arc::new(StringArray::from(vec![text])) as ArrayRef;
    find("checked_proxies")?.call(vec![text(&proxies)], 1).map_err(|error| anyhow!(plain_message(&error)))?;
    let function = find(NETWORK_FUNCTION)?;
    if function.is_aggregate() || function.result_type() != DataType::Utf8 {
        bail!("{NETWORK_FUNCTION} must return text, and not be an aggregate");
    }
    Ok(Box::new(move |ip| {
        // A project's own function may take the address alone.
        let arguments = [ip, &proxies].into_iter().take(function.arguments.len()).map(text).collect();
        let networks = function.call(arguments, 1).ok()?;
        networks.as_string::<i32>().iter().next()?.map(str::to_owned)
    }))
}

fn cache() -> Result<PathBuf> {
    let cache = std::env::var_os("XDG_CACHE_HOME").filter(|path| !path.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
    Ok(cache.context("compiled UDFs are kept under HOME or XDG_CACHE_HOME; set one")?.join("weir/udfs"))
}
