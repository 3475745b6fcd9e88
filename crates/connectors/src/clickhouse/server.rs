//! A blocking client.

use std::time::Duration;

use bytes::Bytes;
use clickhouse::Client;
use clickhouse::error::Error;
use clickhouse::query::Query;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Runtime;
use weir_engine::Fault;

use super::address::Address;
use super::syntax::quoted;

const TIME_LIMIT: Duration = Duration::from_secs(60);

pub struct Database {
    pub address: Address,
    pub(super) client: Client,
    /// For each request.
    pub(super) time_limit: Duration,
    runtime: Runtime,
}

#[derive(Deserialize)]
struct Text {
    text: String,
}

impl Database {
    pub fn new(address: &Address) -> Result<Self, Fault> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime
            .map_err(|error| Fault::Permanent(format!("cannot start a ClickHouse client: {error}")))?;
        Ok(Self { address: address.clone(), client: address.client()?, time_limit: TIME_LIMIT, runtime })
    }

    /// Has no time limit: a statement that Weir gave up on would run on in the server, and be sent again.
    pub fn execute(&self, sql: &str, parameters: &[(&str, &str)]) -> Result<(), Fault> {
        self.execute_query(self.query(sql, parameters))
    }

    pub(super) fn execute_query(&self, query: Query) -> Result<(), Fault> {
        self.runtime.block_on(query.execute()).map_err(|error| self.address.fault(&error))
    }

    /// `parameters` fill the query's `{name:String}` placeholders on the server.
    pub fn select<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Vec<T>, Fault> {
        self.fetch(self.query(sql, parameters))
    }

    /// The values of a query's column `text`.
    pub(super) fn texts(&self, sql: &str, parameters: &[(&str, &str)]) -> Result<Vec<String>, Fault> {
        Ok(self.select::<Text>(sql, parameters)?.into_iter().map(|row| row.text).collect())
    }

    /// A table or database that does not exist has no rows.
    pub fn select_if_exists<T: DeserializeOwned>(
        &self,
        sql: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Vec<T>, Fault> {
        match self.select(sql, parameters) {
            Err(fault) if is_missing(&fault) => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    pub(super) fn texts_if_exists(
        &self,
        sql: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Vec<String>, Fault> {
        Ok(self.select_if_exists::<Text>(sql, parameters)?.into_iter().map(|row| row.text).collect())
    }

    pub fn insert_json(&self, table: &str, lines: Vec<u8>) -> Result<(), Fault> {
        self.wait(insert_json(&self.client, table, vec![lines.into()])).map_err(|fault| {
            match is_missing(&fault) {
                true => Fault::Permanent(format!("{fault}. Create it with `weir migrate`")),
                false => fault,
            }
        })
    }

    pub(super) fn fetch<T: DeserializeOwned>(&self, query: Query) -> Result<Vec<T>, Fault> {
        let query = query
            .with_setting("output_format_json_quote_64bit_integers", "0")
            .with_setting("date_time_output_format", "iso");
        let bytes = self.wait(async { query.fetch_bytes("JSONEachRow")?.collect().await })?;
        let rows: Result<_, _> = serde_json::Deserializer::from_slice(&bytes).into_iter().collect();
        rows.map_err(|error| {
            Fault::Transient(format!(
                "ClickHouse at {} gave an unreadable answer: {error}",
                self.address.origin
            ))
        })
    }

    fn query(&self, sql: &str, parameters: &[(&str, &str)]) -> Query {
        parameters.iter().fold(self.client.query_raw(sql), |query, (name, value)| query.param(name, value))
    }

    pub(super) fn wait<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T, Fault> {
        let outcome = self.runtime.block_on(async { tokio::time::timeout(self.time_limit, work).await });
        outcome.unwrap_or(Err(Error::TimedOut)).map_err(|error| self.address.fault(&error))
    }
}

/// Each of the `lines` is a JSON object, whose times are in RFC 3339.
pub async fn insert_json(client: &Client, table: &str, lines: Vec<Bytes>) -> Result<(), Error> {
    let insert = client.insert_formatted_with(format!("INSERT INTO {} FORMAT JSONEachRow", quoted(table)));
    let mut insert =
        insert.with_setting("date_time_input_format", "best_effort").with_setting("async_insert", "0");
    // One thread does it with less work in all, and readers fold repeated rows anyway.
    insert =
        insert.with_setting("input_format_parallel_parsing", "0").with_setting("optimize_on_insert", "0");
    for piece in lines {
        insert.send(piece).await?;
    }
    insert.end().await
}

/// Whether a table or the database does not exist.
pub fn is_missing(fault: &Fault) -> bool {
    ["(UNKNOWN_TABLE)", "(UNKNOWN_DATABASE)"].iter().any(|code| fault.to_string().contains(code))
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
