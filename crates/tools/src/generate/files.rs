//! Traffic as lines of a file.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use weir_traffic::{Event, Stream};

pub fn write_file(events: impl Iterator<Item = Event>, stream: Stream, folder: &Path) -> Result<PathBuf> {
    let path = folder.join(stream.file_name());
    // Real logs go by the same names.
    if path.exists() {
        bail!("{} exists; remove it, or choose another --output", path.display());
    }
    let written = fs::create_dir_all(folder).and_then(|()| write_lines(events, File::create_new(&path)?));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

pub fn write_lines(mut events: impl Iterator<Item = Event>, out: impl Write) -> std::io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    events.try_for_each(|event| writeln!(out, "{}", event.line))?;
    out.flush()
}
