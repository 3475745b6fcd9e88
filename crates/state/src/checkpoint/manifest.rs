//! The file that says what a checkpoint consists of: a header line, then JSON.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stamp::Stamp;
use crate::disk::Extent;
use crate::error::Error;
use crate::state::SavedState;

const MAGIC: &str = "weir-checkpoint";
/// Covers the manifest, the segments, the hashes of keys, and what operators keep under each identity.
pub(super) const FORMAT: u32 = 4;
/// Up to format 3 there was one manifest, of this name. Since then each has a number after it.
const NAME: &str = "manifest";

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Manifest {
    /// Of the progress and the states, which a new leader carries on until its first checkpoint.
    #[serde(default)]
    pub state_format: u32,
    /// Up to format 3: the number in the name of the newest data file.
    #[serde(default, skip_serializing, rename = "sequence")]
    pub _sequence: u64,
    /// The process that wrote it, unless that has left for good.
    #[serde(default)]
    pub leader: Option<String>,
    /// The latest that was given to any rows.
    pub stamp: Stamp,
    /// The job's own account of how far it has come. Null before its first checkpoint.
    pub progress: Value,
    /// For each operator that the progress lists.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub states: Vec<SavedState>,
    /// Up to format 2, the state of each window was a list of Arrow IPC streams.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub chunks: Option<Vec<Vec<Extent>>>,
    /// Up to format 3: rows, by sink table, that may not have been delivered yet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outbox: Vec<(String, Extent)>,
    /// The job's own account of what its sinks have had, and are still to get.
    #[serde(default)]
    pub deliveries: Value,
    /// Those that the deliveries name.
    #[serde(default)]
    pub row_files: BTreeSet<String>,
}

pub(super) fn name_of(number: u64) -> String {
    if number == 0 { NAME.to_owned() } else { format!("{NAME}-{number:012}") }
}

/// Of the manifests among `names`.
pub(super) fn numbers(names: &[String]) -> BTreeSet<u64> {
    let number = |name: &String| match name.strip_prefix(NAME)? {
        "" => Some(0),
        rest => rest.strip_prefix('-')?.parse().ok(),
    };
    names.iter().filter_map(number).collect()
}

impl Manifest {
    pub fn empty(stamp: Stamp) -> Self {
        Self {
            state_format: FORMAT,
            _sequence: 0,
            leader: None,
            stamp,
            progress: Value::Null,
            states: Vec::new(),
            chunks: None,
            outbox: Vec::new(),
            deliveries: Value::Null,
            row_files: BTreeSet::new(),
        }
    }

    pub fn encode(&self) -> serde_json::Result<String> {
        let body = serde_json::to_string(self)?;
        Ok(format!("{MAGIC} {FORMAT} {:08x}\n{body}", crc32fast::hash(body.as_bytes())))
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
        let manifest: Self =
            serde_json::from_str(body).map_err(|error| damaged(&format!("cannot be read: {error}")))?;
        Ok(if format < 4 { Self { state_format: format, ..manifest } } else { manifest })
    }

    pub fn files(&self) -> BTreeSet<String> {
        let chunks = self.chunks.iter().flatten().flatten();
        let extents = chunks.chain(self.outbox.iter().map(|(_, extent)| extent));
        let of_states = self.states.iter().flat_map(SavedState::files);
        extents.map(|extent| &extent.file).chain(of_states).chain(&self.row_files).cloned().collect()
    }
}
