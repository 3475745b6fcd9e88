//! The file that says what a checkpoint consists of: a header line, then JSON.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::stamp::Stamp;
use crate::disk::Extent;
use crate::error::Error;
use crate::state::SavedState;

const MAGIC: &str = "weir-checkpoint";
/// Covers the manifest, the segments, the hashes of keys, and what operators keep under each identity.
pub(super) const FORMAT: u32 = 3;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Manifest {
    /// Of the state that it names. It stands in the header.
    #[serde(skip)]
    pub format: u32,
    /// The number in the name of the newest data file.
    pub sequence: u64,
    pub stamp: Stamp,
    /// The job's own account of how far it has come. Null before its first checkpoint.
    pub progress: serde_json::Value,
    /// For each operator that the progress lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub states: Vec<SavedState>,
    /// Up to format 2, the state of each window was a list of Arrow IPC streams.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chunks: Option<Vec<Vec<Extent>>>,
    /// Rows, by sink table, that may not have been delivered yet.
    pub outbox: Vec<(String, Extent)>,
}

impl Manifest {
    pub fn encode(&self) -> serde_json::Result<String> {
        let body = serde_json::to_string(self)?;
        Ok(format!("{MAGIC} {} {:08x}\n{body}", self.format, crc32fast::hash(body.as_bytes())))
    }

    pub fn decode(bytes: &[u8], location: &str) -> Result<Self, Error> {
        let damaged = |cause: &str| Error::Damaged {
            location: location.to_owned(),
            cause: format!("its manifest {cause}"),
        };
        let text = String::from_utf8_lossy(bytes);
        let (header, body) = text.split_once('\n').unwrap_or_default();
        let [MAGIC, format, checksum] = header.split(' ').collect::<Vec<_>>()[..] else {
            return Err(damaged("has no header"));
        };
        let format = match format.parse() {
            Ok(known @ 1..=FORMAT) => known,
            Ok(found) if found > FORMAT => {
                return Err(Error::NewerFormat { location: location.to_owned(), found, known: FORMAT });
            }
            _ => return Err(damaged("names no known format")),
        };
        if u32::from_str_radix(checksum, 16) != Ok(crc32fast::hash(body.as_bytes())) {
            return Err(damaged("does not match its checksum"));
        }
        let manifest =
            serde_json::from_str(body).map_err(|error| damaged(&format!("cannot be read: {error}")))?;
        Ok(Self { format, ..manifest })
    }

    pub fn files(&self) -> BTreeSet<String> {
        let chunks = self.chunks.iter().flatten().flatten();
        let extents = chunks.chain(self.outbox.iter().map(|(_, extent)| extent));
        let of_states = self.states.iter().flat_map(SavedState::files);
        extents.map(|extent| &extent.file).chain(of_states).cloned().collect()
    }
}
