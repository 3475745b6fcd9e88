//! `weir query`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use weir_connectors::file::{FileSource, Layout, expand};
use weir_engine::Span;

use crate::backtest::split_input;
use crate::project::{Project, TextFile};
use crate::query::{Session, infer, print};
use crate::settings::Overrides;
use crate::supervisor::Resources;

/// Run a SELECT over files or topics, preview a pipeline's view, or propose a CREATE TABLE
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  weir query "SELECT ip, count(*) AS n FROM logins GROUP BY ip ORDER BY n DESC LIMIT 5" --input logins.csv
  weir query "SELECT * FROM logins WHERE NOT success" --topic logins --follow
  weir query many_ips --pipeline pipelines/login_anomalies.sql --input logins=yesterday.jsonl.gz
  weir query --propose --input logins.csv"#)]
pub struct Args {
    /// A SELECT, or just the name of a table or view
    #[arg(required_unless_present = "propose")]
    query: Option<String>,

    /// Take the tables and views from this pipeline. Its sinks are not written to
    #[arg(long, value_name = "FILE", conflicts_with_all = ["topic", "propose"])]
    pipeline: Option<PathBuf>,

    /// Read a table from a file. Without --pipeline, its columns are told from its first records
    #[arg(long, value_name = "[TABLE=]PATH")]
    input: Vec<String>,

    /// Read a table from a topic, with its columns told from its first records
    #[arg(long, value_name = "[TABLE=]TOPIC", conflicts_with = "input")]
    topic: Vec<String>,

    /// Show results from now on, as they come, instead of those of what the topics hold
    #[arg(long)]
    follow: bool,

    /// Print a CREATE TABLE for each --input or --topic
    #[arg(long, conflicts_with_all = ["query", "follow", "Printing"])]
    propose: bool,

    #[command(flatten)]
    printing: print::Args,

    #[command(flatten)]
    overrides: Overrides,

    #[command(flatten)]
    resources: Resources,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let project = Project::open(self.pipeline.as_slice(), &self.overrides)?;
        let (declarations, inputs) = match &self.pipeline {
            Some(_) => (project.files[0].clone(), self.input.clone()),
            None => self.infer_tables(&project)?,
        };
        let Some(query) = self.query else { return Ok(write!(std::io::stdout(), "{}", declarations.text)?) };
        let sql =
            if query.trim().contains(char::is_whitespace) { query } else { format!("SELECT * FROM {query}") };
        let session = Session {
            project: &project,
            declarations,
            inputs,
            follows: self.follow,
            resources: self.resources,
        };
        session.print(&sql, &self.printing.printer(self.follow))
    }

    /// The declarations, and each input with the name of its table.
    fn infer_tables(&self, project: &Project) -> Result<(TextFile, Vec<String>)> {
        let (mut tables, mut inputs): (Vec<(String, String)>, _) = (Vec::new(), Vec::new());
        for input in &self.input {
            let (table, path) = split_input(input);
            let table = table.map_or_else(
                || table_name(Path::new(path).file_prefix().unwrap_or_default().to_string_lossy().as_ref()),
                str::to_owned,
            );
            if path == "-" && !self.propose {
                bail!(
                    "standard input cannot be read twice; save it to a file, or declare its table in a --pipeline"
                );
            }
            inputs.push(format!("{table}={path}"));
            if tables.iter().all(|(known, _)| *known != table) {
                let mut files = FileSource::new(expand(path)?, Layout::Unknown, Default::default());
                tables.push((table.clone(), infer::propose(&table, &table, &infer::sample(&mut files)?)?));
            }
        }
        for topic in &self.topic {
            let (table, topic) = split_input(topic);
            let table = table.map_or_else(|| table_name(topic), str::to_owned);
            let raw =
                TextFile { path: "--topic".into(), text: infer::propose("raw", topic, &[String::new()])? };
            let raw = TextFile {
                text: raw.text
                    + "CREATE TABLE o WITH (connector = 'stdout'); INSERT INTO o SELECT * FROM raw",
                ..raw
            };
            let mut source = project.plan(&raw, &project.settings)?.tables.sources[0].connect(true)?.source;
            source.start(None, Span::UntilCaughtUp)?;
            tables.push((table.clone(), infer::propose(&table, topic, &infer::sample(source.as_mut())?)?));
        }
        if tables.is_empty() {
            bail!("name what to read, with --input, --topic or --pipeline");
        }
        let text = tables.into_iter().map(|(_, declaration)| declaration).collect::<Vec<_>>().join("\n");
        Ok((TextFile { path: "the proposed tables".into(), text }, inputs))
    }
}

fn table_name(name: &str) -> String {
    let name = name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
    Some(name.trim_matches('_')).filter(|name| !name.is_empty()).unwrap_or("input").to_owned()
}
