//! Past reviews, from ClickHouse or from an export of them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use datafusion::arrow::datatypes::DataType;
use serde::Deserialize;
use weir_connectors::alerts::{Reviews, SUBJECT, SUBJECT_TYPE};
use weir_connectors::clickhouse::{Address, Database};
use weir_connectors::file::{FileSource, each_row, small_table};
use weir_connectors::format::{Format, without_defusing};
use weir_plan::TIMESTAMP;
use weir_project::Settings;

const STORED: &str = "SELECT subject_type, subject, decision, toUnixTimestamp64Milli(through) AS through_ms FROM reviews FINAL";

pub enum ReviewSource {
    ClickHouse,
    File(PathBuf),
}

#[derive(Deserialize)]
struct Stored {
    subject_type: String,
    subject: String,
    decision: String,
    through_ms: i64,
}

pub fn read_reviews(source: &ReviewSource, settings: &Settings) -> Result<Reviews> {
    let mut reviews = Reviews::default();
    match source {
        ReviewSource::ClickHouse => {
            let address =
                Address::parse(&settings.text("clickhouse_url")?).map_err(|problem| anyhow!(problem))?;
            for row in Database::new(&address)?.select_if_exists::<Stored>(STORED, &[])? {
                reviews.add(&row.subject_type, &row.subject, &row.decision, row.through_ms);
            }
        }
        ReviewSource::File(path) => {
            let texts = [SUBJECT_TYPE, SUBJECT, "decision"].map(|name| (name, DataType::Utf8));
            let table = small_table("reviews", &[&texts[..], &[("through", TIMESTAMP)]].concat(), &[]);
            let mut file = FileSource::new(vec![path.clone()], Format::JSON.layout(&table), Arc::default());
            each_row(&mut file, &table, |row| {
                let text = |name| without_defusing(row.text(name).unwrap_or_default());
                let through_ms = row.time_ms("through").unwrap_or_default();
                reviews.add(text(SUBJECT_TYPE), text(SUBJECT), &text("decision").to_lowercase(), through_ms);
                Ok(())
            })?;
        }
    }
    Ok(reviews)
}
