//! The connection of one sink, made when first needed and again after a fault.

use redis::{Cmd, FromRedisValue, RedisResult};
use weir_engine::{Fault, Lease, lease_left};

use super::connection::Connection;
use super::fence::{Clocks, Deadline};
use super::options::SinkOptions;
use super::shards::Shards;

pub(super) struct Writer {
    pub options: SinkOptions,
    session: Option<Session>,
}

pub(super) struct Session {
    connection: Connection,
    pub shards: Shards,
    clocks: Option<Clocks>,
}

impl Writer {
    pub fn new(options: &SinkOptions) -> Self {
        Self { options: options.clone(), session: None }
    }

    /// Drops the connection if `work` fails.
    pub fn with<T>(
        &mut self,
        work: impl FnOnce(&mut Session, &SinkOptions) -> Result<T, Failure>,
    ) -> Result<T, Fault> {
        let address = &self.options.address;
        self.session.take_if(|session| session.connection.is_outdated());
        let mut session = match self.session.take() {
            Some(session) => session,
            None => {
                let mut connection = Connection::open_to_write(address)?;
                let shards = connection.shards().map_err(|error| address.fault(&error))?;
                Session { connection, shards, clocks: None }
            }
        };
        let outcome = work(&mut session, &self.options).map_err(|failure| match failure {
            Failure::Redis(error) => address.fault(&error),
            Failure::Own(fault) => fault,
        })?;
        self.session = Some(session);
        Ok(outcome)
    }
}

pub(super) enum Failure {
    Redis(redis::RedisError),
    Own(Fault),
}

impl From<redis::RedisError> for Failure {
    fn from(error: redis::RedisError) -> Self {
        Self::Redis(error)
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Own(fault)
    }
}

impl Session {
    pub fn run<T: FromRedisValue>(&mut self, commands: Vec<Cmd>) -> RedisResult<Vec<T>> {
        self.connection.run(commands)
    }

    pub fn refresh_shards(&mut self) -> RedisResult<()> {
        let shards = self.connection.shards()?;
        if shards != self.shards {
            self.shards = shards;
            self.clocks = None;
        }
        Ok(())
    }

    /// When `lease` ends, by the clock of each shard.
    pub fn deadlines(&mut self, lease: &Lease) -> Result<Vec<Deadline>, Failure> {
        lease_left(lease)?;
        let clocks = match self.clocks.take().filter(Clocks::are_fresh) {
            Some(clocks) => clocks,
            None => Clocks::read(&mut self.connection, &self.shards)?,
        };
        Ok(self.clocks.insert(clocks).deadlines(lease)?)
    }
}
