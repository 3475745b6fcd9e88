//! A file of records, one per line, that appears under its name only once it is complete.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::record_batch::RecordBatch;
use rayon::prelude::*;
use weir_engine::{Fault, Sink};

use crate::format::{Encoded, Format};

const ROWS_PER_TASK: usize = 4096;

/// Clones write to the same file.
#[derive(Clone)]
pub struct FileSink(Arc<Draft>);

struct Draft {
    path: PathBuf,
    draft: PathBuf,
    format: Format,
    file: Mutex<File>,
}

impl FileSink {
    pub fn create(path: &Path, format: Format) -> Result<Self, Fault> {
        let draft = path.with_added_extension("partial");
        let file = File::create(&draft).map_err(|error| unwritable(path, &error))?;
        Ok(Self(Arc::new(Draft { path: path.to_owned(), draft, format, file: Mutex::new(file) })))
    }

    pub fn path(&self) -> &Path {
        &self.0.path
    }

    /// Gives the file its name, replacing any earlier one.
    pub fn publish(&self) -> Result<(), Fault> {
        fs::rename(&self.0.draft, &self.0.path).map_err(|error| unwritable(&self.0.path, &error))
    }
}

impl Sink for FileSink {
    fn write(&mut self, rows: &RecordBatch) -> Result<(), Fault> {
        let starts = (0..rows.num_rows()).into_par_iter().step_by(ROWS_PER_TASK);
        let parts = starts.map(|start| {
            self.0.format.encode(&rows.slice(start, ROWS_PER_TASK.min(rows.num_rows() - start)))
        });
        let parts: Vec<Encoded> = parts.collect::<Result<_, _>>()?;
        let mut file = self.0.file.lock().unwrap_or_else(PoisonError::into_inner);
        parts
            .iter()
            .try_for_each(|part| file.write_all(&part.lines))
            .map_err(|error| unwritable(&self.0.path, &error))
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Already gone if it was published.
        let _ = fs::remove_file(&self.draft);
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Fault {
    Fault::Permanent(format!("cannot write {}: {error}", path.display()))
}
