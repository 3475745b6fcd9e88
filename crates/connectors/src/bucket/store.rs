//! A folder in an object store, through blocking calls.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::{
    Error, ObjectStore, ObjectStoreExt, ObjectStoreScheme, PutMode, RetryConfig, WriteMultipart,
};
use tokio::runtime::Runtime;
use url::Url;

/// Also the largest file that goes in one request. S3 takes 10,000 parts.
const PART_BYTES: usize = 16 << 20;
const PARTS_AT_ONCE: usize = 4;
/// A lease has long lapsed by then. The pipeline starts again, and goes on trying.
const RETRY_TIME: Duration = Duration::from_secs(10);
const MAX_REPEATS: usize = 3;

/// Such as `s3://bucket/path`.
#[derive(Clone)]
pub struct Location(Url);

impl Location {
    /// None for a local path.
    pub fn parse(text: &str) -> Result<Option<Self>, String> {
        if !text.contains("://") {
            return Ok(None);
        }
        let url = Url::parse(text).map_err(|error| format!("this is no URL: {error}"))?;
        if url.password().is_some() || url.query().is_some() {
            return Err(
                "a login belongs in variables such as AWS_ACCESS_KEY_ID, and not in the URL".to_owned()
            );
        }
        match ObjectStoreScheme::parse(&url) {
            Ok((
                ObjectStoreScheme::AmazonS3
                | ObjectStoreScheme::GoogleCloudStorage
                | ObjectStoreScheme::MicrosoftAzure,
                _,
            )) => Ok(Some(Self(url))),
            _ => {
                Err("expected a folder, or a URL that begins with s3://, gs://, az:// or abfss://".to_owned())
            }
        }
    }

    pub fn join(&self, name: &str) -> Self {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().push(name);
        }
        Self(url)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(out)
    }
}

pub(super) struct Store {
    objects: Box<dyn ObjectStore>,
    folder: Path,
    runtime: Runtime,
}

impl Store {
    /// Takes the login, the region and the endpoint from the variables that each provider's tools use.
    pub fn new(Location(url): &Location) -> io::Result<Self> {
        let (scheme, folder) = ObjectStoreScheme::parse(url).map_err(io::Error::other)?;
        let retry = RetryConfig { retry_timeout: RETRY_TIME, ..RetryConfig::default() };
        let url = url.as_str();
        let objects: Box<dyn ObjectStore> = match scheme {
            ObjectStoreScheme::GoogleCloudStorage => {
                Box::new(GoogleCloudStorageBuilder::from_env().with_url(url).with_retry(retry).build()?)
            }
            ObjectStoreScheme::MicrosoftAzure => {
                Box::new(MicrosoftAzureBuilder::from_env().with_url(url).with_retry(retry).build()?)
            }
            _ => Box::new(AmazonS3Builder::from_env().with_url(url).with_retry(retry).build()?),
        };
        // With a thread of its own, one caller's disk does not hold up another's request.
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        Ok(Self {
            objects,
            folder,
            runtime: runtime.worker_threads(1).thread_name("bucket").enable_all().build()?,
        })
    }

    pub fn list(&self) -> io::Result<Vec<String>> {
        let listed = self.wait(self.objects.list_with_delimiter(Some(&self.folder)))?;
        Ok(listed.objects.iter().filter_map(|object| object.location.filename()).map(str::to_owned).collect())
    }

    pub fn download(&self, name: &str, out: &mut dyn Write) -> io::Result<()> {
        let mut chunks = self.wait(self.objects.get(&self.path(name)))?.into_stream();
        while let Some(chunk) = self.wait(chunks.try_next())? {
            out.write_all(&chunk)?;
        }
        Ok(())
    }

    pub fn upload(&self, name: &str, mut file: File) -> io::Result<()> {
        let mut next_part = || {
            let mut part = Vec::new();
            (&mut file).take(PART_BYTES as u64).read_to_end(&mut part).map(|_| part)
        };
        let mut part = next_part()?;
        if part.len() < PART_BYTES {
            return self.wait(self.objects.put(&self.path(name), part.into())).map(drop);
        }
        let mut upload = WriteMultipart::new_with_chunk_size(
            self.wait(self.objects.put_multipart(&self.path(name)))?,
            PART_BYTES,
        );
        let _in_runtime = self.runtime.enter();
        while !part.is_empty() {
            upload.put(part.into());
            match self.wait(upload.wait_for_capacity(PARTS_AT_ONCE)).and_then(|()| next_part()) {
                Ok(next) => part = next,
                Err(error) => {
                    drop(self.wait(upload.abort()));
                    return Err(error);
                }
            }
        }
        self.wait(upload.finish()).map(drop)
    }

    /// Fails with `AlreadyExists` if there is such a file, which an earlier try may have made.
    pub fn create(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.path(name);
        let put = || self.objects.put_opts(&path, bytes.to_vec().into(), PutMode::Create.into());
        repeat(|| self.wait(put()).map(drop))
    }

    pub fn remove(&self, name: &str) -> io::Result<()> {
        repeat(|| self.wait(self.objects.delete(&self.path(name))))
    }

    fn path(&self, name: &str) -> Path {
        self.folder.clone().join(name)
    }

    fn wait<T>(&self, request: impl Future<Output = Result<T, Error>>) -> io::Result<T> {
        self.runtime.block_on(request).map_err(|error| {
            let kind = match error {
                Error::NotFound { .. } => io::ErrorKind::NotFound,
                Error::AlreadyExists { .. } => io::ErrorKind::AlreadyExists,
                _ => io::ErrorKind::NotConnected,
            };
            io::Error::new(kind, error.to_string())
        })
    }
}

/// The crate sends these only once if their connection breaks, as one does that the store had closed.
fn repeat(request: impl Fn() -> io::Result<()>) -> io::Result<()> {
    let started = Instant::now();
    for _ in 0..MAX_REPEATS {
        match request() {
            Err(error) if error.kind() == io::ErrorKind::NotConnected && started.elapsed() < RETRY_TIME => {}
            outcome => return outcome,
        }
    }
    request()
}
