//! The settings of the server, checked once at the start. Errors never quote a value.

use std::ops::RangeInclusive;
use std::time::Duration;

use serde::Serialize;
use url::Url;
use weir_connectors::{clickhouse, redis};
use weir_plan::Settings;

use crate::error::StartError;

const SECONDS: RangeInclusive<u64> = 1..=10 * 366 * 86_400;
const MIN_TOKEN_BYTES: usize = 16;

type Result<T> = std::result::Result<T, StartError>;

/// What a token allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Read,
    Check,
    Review,
}

#[derive(Clone)]
pub struct Token {
    pub role: Role,
    pub secret: String,
    /// The name under which its reviews and edits are recorded.
    pub holder: Option<String>,
}

/// Not `Debug`: it holds secrets.
pub struct Config {
    pub(crate) redis: redis::Address,
    pub(crate) clickhouse: clickhouse::Address,
    pub(crate) tokens: Vec<Token>,
    pub(crate) hosts: Vec<String>,
    pub(crate) max_connections: usize,
    pub(crate) max_websockets: usize,
    pub(crate) query_time: Duration,
    pub(crate) restore_wait: Duration,
    pub pipeline_origins: Vec<String>,
    /// How many must have a request before it is allowed. None for one, if any is online.
    pub(crate) replicas: Option<u64>,
    pub(crate) warming: Option<Warming>,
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
            replicas: read.replicas()?,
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

    fn tokens(&self) -> Result<Vec<Token>> {
        const NAMED: &str = "serve_reviewer_tokens";
        let mut given = Vec::new();
        for (role, name) in [
            (Role::Read, "serve_read_token"),
            (Role::Check, "serve_check_token"),
            (Role::Review, "serve_review_token"),
        ] {
            let secret = self.text(name)?;
            given.extend((!secret.is_empty()).then_some((name, Token { role, secret, holder: None })));
        }
        for item in self.list(NAMED)? {
            let named = item.split_once(':').filter(|(holder, _)| !holder.trim().is_empty());
            let (holder, secret) = named.ok_or_else(|| wrong(NAMED, "takes name: token, name: token"))?;
            let (holder, secret) = (Some(holder.trim().to_owned()), secret.trim().to_owned());
            given.push((NAMED, Token { role: Role::Review, secret, holder }));
        }
        let mut tokens: Vec<Token> = Vec::new();
        for (name, token) in given {
            if token.secret.len() < MIN_TOKEN_BYTES
                || !token.secret.bytes().all(|byte| byte.is_ascii_graphic())
            {
                let problem = format!("needs at least {MIN_TOKEN_BYTES} ASCII characters, and no space");
                return Err(wrong(name, problem));
            }
            if tokens.iter().any(|other| other.secret == token.secret) {
                return Err(wrong(name, "must differ from the other tokens"));
            }
            tokens.push(token);
        }
        Ok(tokens)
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
