//! The settings of the server, checked once at the start. Errors never quote a value.

use std::ops::RangeInclusive;
use std::time::Duration;

use url::Url;
use weir_connectors::{clickhouse, redis};
use weir_plan::Settings;

use crate::error::StartError;

/// Sums of two such amounts are exact in Lua's doubles.
pub const MAX_AMOUNT: u64 = 1_000_000_000_000_000;
const SECONDS: RangeInclusive<u64> = 1..=10 * 366 * 86_400;
const MIN_TOKEN_BYTES: usize = 16;
const POLICY_NAMES: [&str; 4] =
    ["frequency_window_seconds", "max_claims_per_tag", "daily_window_seconds", "daily_cap"];

type Result<T> = std::result::Result<T, StartError>;

/// What a token allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Read,
    Check,
    Review,
}

/// Not `Debug`: it holds secrets.
pub struct Config {
    pub(crate) redis: redis::Address,
    pub(crate) clickhouse: clickhouse::Address,
    pub(crate) tokens: Vec<(Role, String)>,
    pub(crate) hosts: Vec<String>,
    pub(crate) max_connections: usize,
    pub(crate) max_websockets: usize,
    pub(crate) query_time: Duration,
    pub(crate) restore_wait: Duration,
    pub pipeline_origins: Vec<String>,
    /// None in a project that has none of the settings of the risk checks.
    pub(crate) policy: Option<Policy>,
    pub(crate) warming: Option<Warming>,
}

pub struct Policy {
    pub frequency_window_ms: u64,
    pub max_claims_per_tag: u64,
    pub daily_window_ms: u64,
    pub daily_cap: u64,
    pub memory_ms: u64,
    /// How many must have a claim before it is allowed. None for one, if any is online.
    pub replicas: Option<u64>,
}

#[derive(Clone)]
pub struct Warming {
    pub origin: String,
    pub prefixes: Vec<String>,
    pub ttl: Duration,
    pub not_found_ttl: Duration,
}

impl Config {
    /// Whether a setting is the server's alone, and so has a default if a project leaves it out.
    pub fn owns(name: &str) -> bool {
        name.starts_with("serve_") || name.starts_with("warm_") || name == "pipeline_urls"
    }

    pub fn read(settings: &Settings) -> Result<Self> {
        let read = Reader(settings);
        let origins = read.list("pipeline_urls")?.into_iter().map(|url| origin("pipeline_urls", &url));
        Ok(Self {
            redis: redis::Address::parse(&read.text("redis_url")?)
                .map_err(|problem| wrong("redis_url", format!("is wrong: {problem}")))?,
            clickhouse: clickhouse::Address::parse(&read.text("clickhouse_url")?)
                .map_err(|problem| wrong("clickhouse_url", format!("is wrong: {problem}")))?,
            tokens: read.tokens()?,
            hosts: read.list("serve_hosts")?,
            max_connections: read.number("serve_max_connections", 1..=1_000_000)? as usize,
            max_websockets: read.number("serve_max_websockets", 0..=1_000_000)? as usize,
            query_time: Duration::from_secs(read.number("serve_query_seconds", 1..=3600)?),
            restore_wait: Duration::from_secs(read.number("serve_restore_wait_seconds", 0..=*SECONDS.end())?),
            pipeline_origins: origins.collect::<Result<_>>()?,
            policy: read.policy()?,
            warming: read.warming()?,
        })
    }
}

struct Reader<'a>(&'a Settings);

impl Reader<'_> {
    fn text(&self, name: &'static str) -> Result<String> {
        Ok(self.0.get(name).ok_or_else(|| wrong(name, "is missing from weir.toml"))?.text())
    }

    fn list(&self, name: &'static str) -> Result<Vec<String>> {
        let text = self.text(name)?;
        Ok(text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }

    fn number(&self, name: &'static str, range: RangeInclusive<u64>) -> Result<u64> {
        let number = self.text(name)?.parse().ok().filter(|number| range.contains(number));
        number.ok_or_else(|| {
            wrong(name, format!("must be a whole number from {} to {}", range.start(), range.end()))
        })
    }

    fn tokens(&self) -> Result<Vec<(Role, String)>> {
        let mut tokens: Vec<(Role, String)> = Vec::new();
        for (role, name) in [
            (Role::Read, "serve_read_token"),
            (Role::Check, "serve_check_token"),
            (Role::Review, "serve_review_token"),
        ] {
            let token = self.text(name)?;
            if token.is_empty() {
                continue;
            }
            if token.len() < MIN_TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                let problem = format!("needs at least {MIN_TOKEN_BYTES} ASCII characters, and no space");
                return Err(wrong(name, problem));
            }
            if tokens.iter().any(|(_, other)| *other == token) {
                return Err(wrong(name, "must differ from the other tokens"));
            }
            tokens.push((role, token));
        }
        Ok(tokens)
    }

    fn policy(&self) -> Result<Option<Policy>> {
        if !POLICY_NAMES.iter().any(|name| self.0.contains_key(*name)) {
            return Ok(None);
        }
        let frequency_window_s = self.number("frequency_window_seconds", SECONDS)?;
        let daily_window_s = self.number("daily_window_seconds", SECONDS)?;
        // A claim that was forgotten while it still counts would count twice.
        let memory_s =
            self.number("serve_claim_memory_seconds", SECONDS)?.max(daily_window_s).max(frequency_window_s);
        Ok(Some(Policy {
            frequency_window_ms: frequency_window_s * 1000,
            max_claims_per_tag: self.number("max_claims_per_tag", 1..=1_000_000)?,
            daily_window_ms: daily_window_s * 1000,
            daily_cap: self.number("daily_cap", 0..=MAX_AMOUNT)?,
            memory_ms: memory_s * 1000,
            replicas: self.replicas()?,
        }))
    }

    fn replicas(&self) -> Result<Option<u64>> {
        let name = "serve_claim_replicas";
        if self.text(name)? == "auto" {
            return Ok(None);
        }
        self.number(name, 0..=100)
            .map(Some)
            .map_err(|_| wrong(name, "must be auto, or a whole number up to 100"))
    }

    fn warming(&self) -> Result<Option<Warming>> {
        let url = self.text("warm_origin")?;
        if url.is_empty() {
            return Ok(None);
        }
        let prefixes = self.list("warm_path_prefixes")?;
        if prefixes.is_empty() || !prefixes.iter().all(|prefix| prefix.starts_with('/')) {
            return Err(wrong("warm_path_prefixes", "must list the paths to warm, as in /item,/static"));
        }
        Ok(Some(Warming {
            origin: origin("warm_origin", &url)?,
            prefixes,
            ttl: Duration::from_secs(self.number("warm_ttl_seconds", 5..=86_400)?),
            not_found_ttl: Duration::from_secs(self.number("warm_not_found_seconds", 1..=3600)?),
        }))
    }
}

fn origin(name: &'static str, text: &str) -> Result<String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let origin = url.map(|url| (url.origin().ascii_serialization(), url));
    let origin = origin.filter(|(origin, url)| url.as_str().strip_suffix('/') == Some(origin));
    Ok(origin.ok_or_else(|| wrong(name, "takes http[s]://host[:port], with no path or password"))?.0)
}

fn wrong(name: &'static str, problem: impl Into<String>) -> StartError {
    StartError::Setting { name, problem: problem.into() }
}
