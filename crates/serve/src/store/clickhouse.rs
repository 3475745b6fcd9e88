//! Reads history and records reviews. Names in SQL come from the datasets; values are always bound.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use clickhouse::Client;
use clickhouse::error::Error;
use weir_connectors::clickhouse::Address;

use super::query::{Position, Query};
use super::restriction::Review;
use super::row::{Row, text_in};
use crate::error::{FaultLog, Refusal, Result};

const UNAVAILABLE: &str = "ClickHouse is unavailable; the server's log has the cause";
const NOT_MIGRATED: &str = "ClickHouse lacks Weir's tables; create them with `weir migrate`";
const SYMBOLS_FRESH: Duration = Duration::from_secs(3);
const SYMBOLS: &str = "SELECT DISTINCT symbol FROM index_prices \
                       WHERE window_end >= (SELECT max(window_end) FROM index_prices) - INTERVAL 10 MINUTE \
                       ORDER BY symbol LIMIT 5000";
/// The minute allows for clocks that differ.
const SERVICES: &str = "SELECT DISTINCT service FROM ( \
                        SELECT toString(service) AS service FROM open_breakers \
                        WHERE open_until > now() - INTERVAL 1 MINUTE \
                        UNION ALL SELECT subject AS service FROM reviews \
                        WHERE subject_type = 'service' AND through > now() - INTERVAL 1 MINUTE \
                        ) ORDER BY service LIMIT 1000";
const RECORD: &str = "INSERT INTO reviews (reviewed_at, id, subject_type, subject, decision, through, reviewer, note) \
                      SELECT parseDateTime64BestEffort({reviewed_at:String}, 3, 'UTC'), {id:String}, \
                      {subject_type:String}, {subject:String}, {decision:String}, \
                      parseDateTime64BestEffort({through:String}, 3, 'UTC'), {reviewer:String}, {note:String}";

type Symbols = Arc<[String]>;

pub struct ClickHouse {
    address: Address,
    /// Or why there can be none.
    client: Result<Client, String>,
    query_time: Duration,
    /// With the time at which they were last asked for.
    symbols: Mutex<Option<(Instant, Symbols)>>,
    faults: FaultLog,
}

impl ClickHouse {
    pub fn new(address: Address, query_time: Duration) -> Self {
        let client = address.client().map_err(|fault| fault.to_string()).map(|client| {
            client
                .with_setting("max_execution_time", query_time.as_secs().to_string())
                .with_setting("output_format_json_quote_64bit_integers", "0")
                .with_setting("date_time_output_format", "iso")
        });
        Self { address, client, query_time, symbols: Mutex::default(), faults: FaultLog::default() }
    }

    pub async fn rows(&self, query: &Query) -> Result<Vec<Row>> {
        let (sql, values) = sql_of(query);
        let bind = |query: clickhouse::query::Query, (index, value)| query.param(&format!("p{index}"), value);
        self.select(values.iter().enumerate().fold(self.query(&sql)?, bind)).await
    }

    /// The symbols that have had a price lately. Only the first call waits for ClickHouse, so that
    /// live prices do not.
    pub async fn symbols(self: &Arc<Self>) -> Result<Symbols> {
        if let Some((asked_at, symbols)) = &mut *self.known_symbols() {
            if asked_at.elapsed() > SYMBOLS_FRESH {
                *asked_at = Instant::now();
                let this = Arc::clone(self);
                tokio::spawn(async move { this.read_symbols().await });
            }
            return Ok(Arc::clone(symbols));
        }
        self.read_symbols().await
    }

    pub async fn services_with_breakers(&self) -> Result<Vec<String>> {
        let rows = self.select(self.query(SERVICES)?).await?;
        Ok(rows.iter().map(|row| text_in(row, "service").to_owned()).collect())
    }

    /// Where the tables do not exist, nothing has been recorded.
    pub async fn select_if_migrated(&self, sql: &str) -> Result<Vec<Row>> {
        match self.select(self.query(sql)?).await {
            Err(refusal) if refusal.message == NOT_MIGRATED => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    pub async fn record(&self, review: &Review) -> Result<()> {
        let insert = (self.query(RECORD)?)
            .param("reviewed_at", &review.reviewed_at)
            .param("id", &review.id)
            .param("subject_type", &review.subject_type)
            .param("subject", &review.subject)
            .param("decision", review.decision)
            .param("through", &review.through)
            .param("reviewer", &review.reviewer)
            .param("note", &review.note);
        self.in_time(insert.execute()).await
    }

    fn query(&self, sql: &str) -> Result<clickhouse::query::Query> {
        self.client.as_ref().map(|client| client.query_raw(sql)).map_err(|cause| {
            self.faults.warn(cause);
            Refusal::unavailable(UNAVAILABLE)
        })
    }

    fn known_symbols(&self) -> MutexGuard<'_, Option<(Instant, Symbols)>> {
        self.symbols.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn read_symbols(&self) -> Result<Symbols> {
        let rows = self.select(self.query(SYMBOLS)?).await?;
        let symbols: Symbols = rows.iter().map(|row| text_in(row, "symbol").to_owned()).collect();
        *self.known_symbols() = Some((Instant::now(), Arc::clone(&symbols)));
        Ok(symbols)
    }

    async fn select(&self, query: clickhouse::query::Query) -> Result<Vec<Row>> {
        let bytes = self.in_time(async { query.fetch_bytes("JSONEachRow")?.collect().await }).await?;
        let rows: Result<_, _> = serde_json::Deserializer::from_slice(&bytes).into_iter().collect();
        rows.map_err(|_| Refusal::unavailable("ClickHouse gave an unreadable answer"))
    }

    /// The cause goes to the log alone, since it may quote queries and addresses.
    async fn in_time<T>(&self, work: impl Future<Output = Result<T, Error>>) -> Result<T> {
        tokio::time::timeout(self.query_time, work).await.unwrap_or(Err(Error::TimedOut)).map_err(|error| {
            let cause = self.address.fault(&error).to_string();
            self.faults.warn(&cause);
            if matches!(error, Error::TimedOut) || cause.contains("(TIMEOUT_EXCEEDED)") {
                let seconds = self.query_time.as_secs();
                let message = format!("the query took over {seconds} s; narrow it with `from` and `to`");
                Refusal::new(StatusCode::GATEWAY_TIMEOUT, message)
            } else if cause.contains("(UNKNOWN_TABLE)") || cause.contains("(UNKNOWN_DATABASE)") {
                Refusal::unavailable(NOT_MIGRATED)
            } else if cause.contains("Cannot modify") && cause.contains("(READONLY)") {
                Refusal::unavailable(
                    "the ClickHouse user may not set a query's time limit; give it `readonly = 2`",
                )
            } else {
                Refusal::unavailable(UNAVAILABLE)
            }
        })
    }
}

/// The statement, and the values of its parameters `p0`, `p1` and so on.
fn sql_of(query: &Query) -> (String, Vec<String>) {
    let (dataset, time) = (query.dataset, query.dataset.time());
    let (mut conditions, mut values) = (vec!["true".to_owned()], Vec::new());
    let mut bind = |value: String, kind: &str| {
        values.push(value);
        format!("{{p{}:{kind}}}", values.len() - 1)
    };
    let as_time = |parameter: String| format!("fromUnixTimestamp64Milli({parameter}, 'UTC')");
    for (column, value) in &query.equal {
        conditions.push(format!("{column} = {}", bind(value.clone(), "String")));
    }
    for (bound_ms, comparison) in [(query.from_ms, ">="), (query.to_ms, "<")] {
        if let Some(bound_ms) = bound_ms {
            conditions.push(format!("{time} {comparison} {}", as_time(bind(bound_ms.to_string(), "Int64"))));
        }
    }
    let (beyond, direction) = if query.is_newest_first { ('<', "DESC") } else { ('>', "ASC") };
    if let Some(Position(time_ms, identity)) = &query.after {
        let instant = as_time(bind(time_ms.to_string(), "Int64"));
        let identity = Vec::from_iter(identity.iter().map(|value| bind(value.clone(), "String"))).join(", ");
        // The first condition is the one that the table's index can use.
        conditions.push(format!("{time} {beyond}= {instant}"));
        let columns = dataset.identity.join(", ");
        conditions.push(format!("({time} {beyond} {instant} OR ({columns}) {beyond} ({identity}))"));
    }
    let order = [time].into_iter().chain(dataset.identity.iter().copied());
    let sql = format!(
        "SELECT {} FROM {}{} WHERE {} ORDER BY {} LIMIT {} OFFSET {}",
        dataset.column_names().join(", "),
        dataset.view,
        if dataset.has_intervals { query.interval.name } else { "" },
        conditions.join(" AND "),
        Vec::from_iter(order.map(|column| format!("{column} {direction}"))).join(", "),
        bind(query.limit.to_string(), "UInt64"),
        bind(query.offset.to_string(), "UInt64"),
    );
    (sql, values)
}
