//! For a job whose sources are stand-ins, so that its state could not be rebuilt anyway.

use weir_engine::{Fault, Ledger, Stamp};

pub(crate) struct NoLedger;

impl Ledger for NoLedger {
    fn head(&mut self) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    fn entry(&mut self) -> Result<Option<(String, Vec<u8>)>, Fault> {
        Ok(None)
    }

    fn former_stamp(&mut self) -> Result<Option<Stamp>, Fault> {
        Ok(None)
    }

    fn claim(&mut self) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    fn write(&mut self, _head: &str, _body: &[u8]) -> Result<(), Fault> {
        Ok(())
    }
}
