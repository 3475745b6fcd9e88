//! One shared connection to Redis, made when first needed and again after a fault.

use std::sync::{Arc, PoisonError, RwLock};

use redis::{RedisError, RedisResult};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout_at};
use weir_connectors::redis::Address;

use super::link::{Link, PATIENCE};
use crate::threads::run_on;

pub struct Lane {
    address: Address,
    /// The threads that made it. They carry the connection, whoever needs it first.
    home: Handle,
    link: RwLock<Option<Arc<Link>>>,
    connecting: tokio::sync::Mutex<()>,
}

impl Lane {
    pub fn new(address: &Address) -> Self {
        Self {
            address: address.clone(),
            home: Handle::current(),
            link: RwLock::default(),
            connecting: Default::default(),
        }
    }

    /// Repeats `work` on a new connection if the old one turns out to be dead.
    pub async fn with<T, F>(&self, work: impl Fn(Link) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let deadline = Instant::now() + PATIENCE;
        let outcome = self.attempt(deadline, &work).await;
        if outcome.as_ref().is_err_and(spoils_link) && Instant::now() < deadline {
            return self.attempt(deadline, &work).await;
        }
        outcome
    }

    /// Work that is under way keeps the old connection.
    pub fn disconnect(&self) {
        *self.link.write().unwrap_or_else(PoisonError::into_inner) = None;
    }

    pub async fn attempt<T, F>(&self, deadline: Instant, work: impl FnOnce(Link) -> F) -> RedisResult<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let too_slow = || RedisError::from(std::io::Error::from(std::io::ErrorKind::TimedOut));
        let link = timeout_at(deadline, self.link()).await.unwrap_or_else(|_| Err(too_slow()))?;
        let outcome =
            timeout_at(deadline, work(Link::clone(&link))).await.unwrap_or_else(|_| Err(too_slow()));
        if outcome.as_ref().is_err_and(spoils_link) {
            let mut current = self.link.write().unwrap_or_else(PoisonError::into_inner);
            current.take_if(|current| Arc::ptr_eq(current, &link));
        }
        outcome
    }

    async fn link(&self) -> RedisResult<Arc<Link>> {
        let current = || self.link.read().unwrap_or_else(PoisonError::into_inner).clone();
        if let Some(link) = current() {
            return Ok(link);
        }
        let _turn = self.connecting.lock().await;
        if let Some(link) = current() {
            return Ok(link);
        }
        let address = self.address.clone();
        let link = run_on(&self.home, async move { Link::connect(&address).await }).await;
        let link = Arc::new(link.ok_or_else(|| std::io::Error::from(std::io::ErrorKind::Interrupted))??);
        *self.link.write().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(&link));
        Ok(link)
    }
}

/// After a failover, the same address may lead to another server.
fn spoils_link(error: &RedisError) -> bool {
    error.is_io_error() || error.is_unrecoverable_error() || error.code() == Some("READONLY")
}
