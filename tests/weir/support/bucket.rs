//! A folder of its own in the test object store.

use std::collections::BTreeMap;

use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use super::services::{Installation, block_on};

pub struct TestBucket {
    /// For `--state-dir`.
    pub url: String,
    builder: AmazonS3Builder,
    prefix: String,
}

impl TestBucket {
    /// Gives `weir` the login.
    pub fn of(weir: &mut Installation, variable: &dyn Fn(&str) -> String) -> Self {
        let bucket = variable("WEIR_TEST_S3_BUCKET");
        let mut builder = AmazonS3Builder::new().with_bucket_name(&bucket);
        for (name, value) in [
            ("AWS_ENDPOINT", variable("WEIR_TEST_S3_ENDPOINT")),
            ("AWS_ACCESS_KEY_ID", variable("WEIR_TEST_S3_KEY")),
            ("AWS_SECRET_ACCESS_KEY", variable("WEIR_TEST_S3_SECRET")),
            ("AWS_ALLOW_HTTP", "true".to_owned()),
        ] {
            builder = builder.with_config(name.to_lowercase().parse().unwrap(), &value);
            weir.environment.push((name.to_owned(), value));
        }
        Self { url: format!("s3://{bucket}/state"), builder, prefix: format!("state/{}", weir.prefix) }
    }

    /// The size of each of a pipeline's files.
    pub fn files(&self, pipeline: &str) -> BTreeMap<String, u64> {
        let folder = Path::from(format!("{}{pipeline}", self.prefix));
        let listed = block_on(self.store().list_with_delimiter(Some(&folder))).unwrap().objects;
        listed.into_iter().map(|file| (file.location.filename().unwrap().to_owned(), file.size)).collect()
    }

    pub fn delete(&self, pipeline: &str) {
        let store = self.store();
        let paths = Vec::from_iter(self.files(pipeline).into_keys().map(|name| self.path(pipeline, &name)));
        block_on(async {
            for path in paths {
                store.delete(&path).await.unwrap();
            }
        });
    }

    pub fn overwrite(&self, pipeline: &str, name: &str, text: &'static str) {
        block_on(self.store().put(&self.path(pipeline, name), text.into())).unwrap();
    }

    fn path(&self, pipeline: &str, name: &str) -> Path {
        format!("{}{pipeline}/{name}", self.prefix).into()
    }

    /// A client lasts only as long as the runtime that it was first used on.
    fn store(&self) -> AmazonS3 {
        self.builder.clone().build().unwrap()
    }
}
