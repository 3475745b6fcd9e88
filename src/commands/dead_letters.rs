//! `weir dead-letters`.

use std::path::PathBuf;

use anyhow::Result;
use weir_engine::REASON_PARTICULARS;
use weir_plan::Value;

use crate::project::{Project, TextFile};
use crate::query::{Session, print};
use crate::settings::Overrides;
use crate::supervisor::Resources;

const TABLE: &str = "
    CREATE TABLE dead_letters (
      pipeline TEXT NOT NULL, outcome TEXT NOT NULL, \"table\" TEXT, partition BIGINT, \"offset\" BIGINT,
      file TEXT, line BIGINT, reason TEXT NOT NULL, record TEXT, record_base64 TEXT
    ) WITH (connector = 'kafka', bootstrap_servers = '${kafka_brokers}', topic = 'dead_letters', format = 'json');";

const BY_REASON: &str = "
    SELECT count(*) AS records, pipeline, outcome, \"table\", kind AS reason FROM letters
    GROUP BY pipeline, outcome, \"table\", kind ORDER BY records DESC, pipeline, kind";

const WITH_REASON: &str = "
    SELECT pipeline, coalesce(file || ':' || line, 'partition ' || partition || ' offset ' || \"offset\", \"table\") AS origin,
           reason, coalesce(record, 'base64:' || record_base64) AS record
    FROM letters WHERE contains(lower(reason), lower(${wanted_reason})) OR contains(lower(kind), lower(${wanted_reason})) OR outcome = ${wanted_reason}";

/// Count late and rejected records by reason, or list those of one reason
#[derive(clap::Args)]
pub struct Args {
    /// A backtest's folder or its dead_letters.jsonl [default: the topic dead_letters]
    path: Option<PathBuf>,

    /// List the records whose reason contains TEXT, or whose outcome it is
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    #[command(flatten)]
    printing: print::Args,

    #[command(flatten)]
    overrides: Overrides,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut project = Project::open(&[], &self.overrides)?;
        let sql = if self.reason.is_some() { WITH_REASON } else { BY_REASON };
        project.settings.0.insert("wanted_reason".to_owned(), Value::Text(self.reason.unwrap_or_default()));
        let file = self.path.map(|path| if path.is_dir() { path.join("dead_letters.jsonl") } else { path });
        if file.as_ref().is_some_and(|file| file.metadata().is_ok_and(|file| file.len() == 0)) {
            eprintln!("There are no dead letters.");
            return Ok(());
        }
        let session = Session {
            project: &project,
            declarations: TextFile { path: "dead_letters".into(), text: declarations() },
            inputs: Vec::from_iter(file.map(|file| format!("dead_letters={}", file.display()))),
            follows: false,
            resources: Resources::default(),
            set_aside: Default::default(),
        };
        let printed = session.print(sql, &self.printing.printer(false));
        session.set_aside.take().conclude(printed, "they are not dead letters")
    }
}

/// The table, and the view `letters` that adds the kind of each reason.
fn declarations() -> String {
    let mut kind = "reason".to_owned();
    for (pattern, replacement) in REASON_PARTICULARS {
        let [pattern, replacement] = [pattern, replacement].map(|text| text.replace('\'', "''"));
        kind = format!("regexp_replace({kind}, '{pattern}', '{replacement}', 'g')");
    }
    format!("{TABLE} CREATE VIEW letters AS SELECT *, {kind} AS kind FROM dead_letters;")
}
