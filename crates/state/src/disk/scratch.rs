//! Room in the temporary folder, for a job without checkpoints.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::directory::WRITE_BUFFER_BYTES;
use super::interface::Disk;

/// Small files share one of about this size, so that few are open.
const VOLUME_BYTES: u64 = 256 << 20;

/// Its files have no names on the disk, so nothing is left of them however the process ends.
#[derive(Default)]
pub struct Scratch(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    files: HashMap<String, Place>,
    /// Volumes that have room, and to which nobody is writing.
    unfilled: Vec<Arc<File>>,
}

#[derive(Clone)]
struct Place {
    volume: Arc<File>,
    bytes: Range<u64>,
}

impl Scratch {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn place_of(&self, name: &str) -> io::Result<Place> {
        Ok(self.contents().files.get(name).ok_or(io::ErrorKind::NotFound)?.clone())
    }
}

impl Disk for Scratch {
    fn location(&self) -> String {
        std::env::temp_dir().display().to_string()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.contents().files.keys().cloned().collect())
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let Range { start, end } = self.place_of(name)?.bytes;
        let mut bytes = vec![0; (end - start) as usize];
        self.read_at(name, 0, &mut bytes).map(|()| bytes)
    }

    fn read_at(&self, name: &str, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let place = self.place_of(name)?;
        place.volume.read_exact_at(buffer, place.bytes.start + offset)
    }

    fn write(&self, name: &str, fill: &mut dyn FnMut(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let unfilled = self.contents().unfilled.pop();
        let volume = unfilled.map_or_else(|| tempfile::tempfile().map(Arc::new), Ok)?;
        let start = volume.as_ref().stream_position()?;
        let mut buffered = BufWriter::with_capacity(WRITE_BUFFER_BYTES, volume.as_ref());
        fill(&mut buffered)?;
        let end = buffered.into_inner()?.stream_position()?;
        let mut contents = self.contents();
        if end < VOLUME_BYTES {
            contents.unfilled.push(Arc::clone(&volume));
        }
        contents.files.insert(name.to_owned(), Place { volume, bytes: start..end });
        Ok(())
    }

    fn create(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.write(name, &mut |file| file.write_all(bytes))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.contents().files.remove(name);
        Ok(())
    }
}
