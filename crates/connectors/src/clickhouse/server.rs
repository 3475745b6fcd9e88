//! A blocking client, and what ClickHouse's errors mean.

use std::time::Duration;

use clickhouse::error::Error;
use clickhouse::{Client, Compression};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;
use url::Url;
use weir_engine::Fault;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Error codes that no retry cures, by their names in ClickHouse.
const PERMANENT: &[&str] = &[
    "ACCESS_DENIED",
    "AUTHENTICATION_FAILED",
    "BAD_ARGUMENTS",
    "CANNOT_CONVERT_TYPE",
    "CANNOT_INSERT_NULL_IN_ORDINARY_COLUMN",
    "CANNOT_PARSE_DATETIME",
    "CANNOT_PARSE_NUMBER",
    "CANNOT_PARSE_TEXT",
    "ILLEGAL_COLUMN",
    "ILLEGAL_TYPE_OF_ARGUMENT",
    "NO_SUCH_COLUMN_IN_TABLE",
    "READONLY",
    "REQUIRED_PASSWORD",
    "SYNTAX_ERROR",
    "THERE_IS_NO_COLUMN",
    "TYPE_MISMATCH",
    "UNKNOWN_DATABASE",
    "UNKNOWN_ELEMENT_OF_ENUM",
    "UNKNOWN_FUNCTION",
    "UNKNOWN_IDENTIFIER",
    "UNKNOWN_SETTING",
    "UNKNOWN_TABLE",
    "UNKNOWN_USER",
    "VALUE_IS_OUT_OF_RANGE_OF_DATA_TYPE",
    "VIOLATED_CONSTRAINT",
    "WRONG_PASSWORD",
];

/// Not `Debug`: it holds a password.
#[derive(Clone)]
pub struct Address {
    /// Scheme, host and port, and so safe to show.
    pub origin: String,
    pub database: String,
    user: Option<String>,
    password: Option<String>,
}

impl Address {
    /// Errors never quote the URL.
    pub fn parse(url: &str) -> Result<Self, String> {
        let expected = "a ClickHouse address is written http[s]://[user:password@]host:port[/database]";
        let url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
        let url = url.ok_or(expected)?;
        let decoded = |text: &str| {
            Some(percent_decode_str(text).decode_utf8_lossy().into_owned()).filter(|text| !text.is_empty())
        };
        Ok(Self {
            origin: url.origin().ascii_serialization(),
            database: decoded(url.path().trim_matches('/')).unwrap_or("default".to_owned()),
            user: decoded(url.username()),
            password: url.password().and_then(decoded),
        })
    }

    pub fn client(&self) -> Client {
        let mut client = Client::default()
            .with_url(&self.origin)
            .with_database(&self.database)
            .with_compression(Compression::None);
        if let Some(user) = &self.user {
            client = client.with_user(user);
        }
        if let Some(password) = &self.password {
            client = client.with_password(password);
        }
        client
    }

    pub fn fault(&self, error: &Error) -> Fault {
        let mut cause = error.to_string();
        let mut source = std::error::Error::source(error);
        while let Some(deeper) = source {
            (cause, source) = (deeper.to_string(), deeper.source());
        }
        let message = format!("ClickHouse at {}: {cause}", self.origin);
        let is_refusal = PERMANENT.iter().any(|name| cause.contains(&format!("({name})")));
        if is_refusal { Fault::Permanent(message) } else { Fault::Transient(message) }
    }
}

pub struct Database {
    pub address: Address,
    pub(super) client: Client,
    runtime: Runtime,
}

impl Database {
    pub fn new(address: &Address) -> Result<Self, Fault> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime
            .map_err(|error| Fault::Permanent(format!("cannot start a ClickHouse client: {error}")))?;
        // Without this, an error can follow a status of 200.
        Ok(Self {
            address: address.clone(),
            client: address.client().with_setting("wait_end_of_query", "1"),
            runtime,
        })
    }

    pub fn execute(&self, sql: &str, parameters: &[(&str, &str)]) -> Result<(), Fault> {
        self.wait(self.query(sql, parameters).execute())
    }

    /// `parameters` fill the query's `{name:String}` placeholders on the server.
    pub fn select<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Vec<T>, Fault> {
        let query = self.query(sql, parameters).with_setting("output_format_json_quote_64bit_integers", "0");
        let bytes = self.wait(async {
            query.with_setting("date_time_output_format", "iso").fetch_bytes("JSONEachRow")?.collect().await
        })?;
        let rows: Result<_, _> = serde_json::Deserializer::from_slice(&bytes).into_iter().collect();
        rows.map_err(|error| {
            Fault::Transient(format!(
                "ClickHouse at {} gave an unreadable answer: {error}",
                self.address.origin
            ))
        })
    }

    fn query(&self, sql: &str, parameters: &[(&str, &str)]) -> clickhouse::query::Query {
        parameters.iter().fold(self.client.query_raw(sql), |query, (name, value)| query.param(name, value))
    }

    pub(super) fn wait<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Fault> {
        let outcome = self.runtime.block_on(async { tokio::time::timeout(TIMEOUT, work).await });
        outcome.unwrap_or(Err(Error::TimedOut)).map_err(|error| self.address.fault(&error))
    }
}

/// A name as an identifier, whatever it contains.
pub fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('\\', "\\\\").replace('`', "\\`"))
}

/// Adds what to do when the first request of a command fails.
pub(super) fn at_first_contact(fault: Fault) -> Fault {
    match fault {
        Fault::Transient(cause) => {
            Fault::Transient(format!("{cause}. Check that it is running, and the setting clickhouse_url"))
        }
        Fault::Permanent(cause) if cause.contains("(UNKNOWN_DATABASE)") => {
            Fault::Permanent(format!("{cause}. Create it with `weir migrate`"))
        }
        permanent => permanent,
    }
}
