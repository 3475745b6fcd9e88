//! Where a server is, how to reach it, and which of its errors are worth a retry.

use std::time::Duration;

use clickhouse::error::Error;
use clickhouse::{Client, Compression};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use percent_encoding::percent_decode_str;
use rustls::crypto::aws_lc_rs::default_provider;
use url::Url;
use weir_engine::Fault;

/// Notices a dead server during a statement that has no time limit.
const TCP_KEEPALIVE: Duration = Duration::from_secs(60);
/// Shorter than any server's default, so that no request goes to a connection that is being closed.
const IDLE_CONNECTION_LIFE: Duration = Duration::from_secs(2);

/// The codes of the errors that can pass by themselves. Any other needs someone to act.
const TRANSIENT: &[u32] = &[
    3,    // UNEXPECTED_END_OF_FILE, as when a request is cut short
    74,   // CANNOT_READ_FROM_FILE_DESCRIPTOR
    75,   // CANNOT_WRITE_TO_FILE_DESCRIPTOR
    76,   // CANNOT_OPEN_FILE
    95,   // CANNOT_READ_FROM_SOCKET
    96,   // CANNOT_WRITE_TO_SOCKET
    159,  // TIMEOUT_EXCEEDED
    173,  // CANNOT_ALLOCATE_MEMORY
    198,  // DNS_ERROR
    201,  // QUOTA_EXCEEDED
    202,  // TOO_MANY_SIMULTANEOUS_QUERIES
    203,  // NO_FREE_CONNECTION
    204,  // CANNOT_FSYNC
    209,  // SOCKET_TIMEOUT
    210,  // NETWORK_ERROR
    218,  // TABLE_IS_DROPPED, as when two tables are exchanged
    225,  // NO_ZOOKEEPER
    236,  // ABORTED
    241,  // MEMORY_LIMIT_EXCEEDED
    242,  // TABLE_IS_READ_ONLY
    243,  // NOT_ENOUGH_SPACE
    244,  // UNEXPECTED_ZOOKEEPER_ERROR
    252,  // TOO_MANY_PARTS
    254,  // NO_ACTIVE_REPLICAS
    265,  // NO_AVAILABLE_REPLICA
    279,  // ALL_CONNECTION_TRIES_FAILED
    285,  // TOO_FEW_LIVE_REPLICAS
    286,  // UNSATISFIED_QUORUM_FOR_PREVIOUS_WRITE
    289,  // REPLICA_IS_NOT_IN_QUORUM
    297,  // SHARD_HAS_NO_CONNECTIONS
    319,  // UNKNOWN_STATUS_OF_INSERT
    364,  // RECEIVED_ERROR_TOO_MANY_REQUESTS
    369,  // ALL_REPLICAS_ARE_STALE
    384,  // PART_IS_TEMPORARILY_LOCKED
    394,  // QUERY_WAS_CANCELLED
    416,  // REPLICA_STATUS_CHANGED
    439,  // CANNOT_SCHEDULE_TASK
    473,  // DEADLOCK_AVOIDED
    499,  // S3_ERROR
    500,  // AZURE_BLOB_STORAGE_ERROR
    519,  // NO_REMOTE_SHARD_AVAILABLE
    574,  // DISTRIBUTED_TOO_MANY_PENDING_BYTES
    667,  // NOT_INITIALIZED
    696,  // ASYNC_LOAD_CANCELED
    733,  // TABLE_IS_BEING_RESTARTED
    735,  // QUERY_WAS_CANCELLED_BY_CLIENT
    745,  // SERVER_OVERLOADED
    749,  // TCP_CONNECTION_LIMIT_REACHED
    762,  // HTTP_CONNECTION_LIMIT_REACHED
    777,  // MEMORY_RESERVATION_KILLED
    778,  // MEMORY_RESERVATION_FAILED
    904,  // TOO_MANY_UNAVAILABLE_SHARDS
    999,  // KEEPER_EXCEPTION
    1000, // POCO_EXCEPTION, from the network
    1001, // STD_EXCEPTION, from the file system
    1019, // QUERY_SLOT_ACQUISITION_TIMEOUT
    1020, // MEMORY_RESERVATION_ACQUISITION_TIMEOUT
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

    /// Fails if the address is https and this machine trusts no certificate authority.
    pub fn client(&self) -> Result<Client, Fault> {
        let mut tcp = HttpConnector::new();
        tcp.set_keepalive(Some(TCP_KEEPALIVE));
        let mut http = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
        http.pool_idle_timeout(IDLE_CONNECTION_LIFE);
        let client = if self.origin.starts_with("https:") {
            let tls = HttpsConnectorBuilder::new()
                .with_provider_and_native_roots(default_provider())
                .map_err(|error| {
                    self.refusal(&format!(
                        "https needs certificate authorities to trust: {error}. Install the system's \
                     ca-certificates, or name a PEM file in SSL_CERT_FILE"
                    ))
                })?;
            tcp.enforce_http(false);
            Client::with_http_client(http.build(tls.https_only().enable_http1().wrap_connector(tcp)))
        } else {
            Client::with_http_client(http.build(tcp))
        };
        let mut client = client
            .with_url(&self.origin)
            .with_database(&self.database)
            .with_compression(Compression::None)
            // Without this, an error can follow a status of 200.
            .with_setting("wait_end_of_query", "1");
        if self.user.is_some() || self.password.is_some() {
            client = client.with_user(self.user.as_deref().unwrap_or("default"));
        }
        if let Some(password) = &self.password {
            client = client.with_password(password);
        }
        Ok(client)
    }

    pub fn fault(&self, error: &Error) -> Fault {
        let mut cause = error.to_string();
        let mut source = std::error::Error::source(error);
        while let Some(deeper) = source {
            (cause, source) = (deeper.to_string(), deeper.source());
        }
        if cause.contains("UnknownIssuer") {
            cause.push_str(" (to trust a private authority, name its PEM file in SSL_CERT_FILE)");
        }
        match code_of(error) {
            Some(code) if !TRANSIENT.contains(&code) => self.refusal(&cause),
            _ => Fault::Transient(format!("ClickHouse at {}: {cause}", self.origin)),
        }
    }

    pub(super) fn refusal(&self, problem: &str) -> Fault {
        Fault::Permanent(format!("ClickHouse at {}: {problem}", self.origin))
    }
}

/// None for a failure of the network or of a proxy. The code is read rather than the error's name,
/// since it comes before any of the user's text that the message may quote.
fn code_of(error: &Error) -> Option<u32> {
    let Error::BadResponse(message) = error else { return None };
    let (_, rest) = message.split_once("Code: ")?;
    rest.split('.').next()?.parse().ok()
}
