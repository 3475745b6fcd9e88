//! The file that says what a checkpoint consists of: a header line, then JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::sink::Stamp;
use crate::source::Bookmark;

const MAGIC: &str = "weir-checkpoint";
/// Covers the manifest, the layout of each reducer's state, and the windows' fingerprints.
pub(super) const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Manifest {
    /// Of the state that it names. It stands in the header.
    #[serde(skip)]
    pub format: u32,
    /// The number in the name of the newest data file.
    pub sequence: u64,
    pub stamp: Stamp,
    pub progress: Progress,
    /// The chunks of each of `progress.windows`.
    pub chunks: Vec<Vec<Blob>>,
    /// Rows, by sink table, that may not have been delivered yet.
    pub outbox: Vec<(String, Blob)>,
}

/// How far a job has come. While this stays the same, so does its state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Progress {
    pub clock_ns: i64,
    pub newest_ns: i64,
    /// By source table.
    pub bookmarks: BTreeMap<String, Bookmark>,
    pub watermarks_ns: BTreeMap<String, BTreeMap<i32, i64>>,
    pub windows: Vec<WindowProgress>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct WindowProgress {
    pub view: String,
    pub fingerprint: String,
    pub closed_ns: i64,
}

/// An Arrow IPC stream within a data file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Blob {
    pub file: String,
    pub offset: u64,
    pub length: u64,
    pub crc32: u32,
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

    pub fn uses(&self, file: &str) -> bool {
        self.chunks
            .iter()
            .flatten()
            .chain(self.outbox.iter().map(|(_, blob)| blob))
            .any(|blob| blob.file == file)
    }
}
