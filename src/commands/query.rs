//! `weir query`.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use weir_connectors::file::{FileSource, expand, stored_types};
use weir_connectors::format::Layout;
use weir_engine::Span;

use crate::backtest::split_input;
use crate::logging;
use crate::project::{Project, TextFile};
use crate::query::infer::{self, Purpose, Survey};
use crate::query::{Session, print};
use crate::settings::Overrides;
use crate::supervisor::Resources;

/// How much tells the columns of an input that the query may not read whole.
const SAMPLE_RECORDS: usize = 100_000;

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

    /// Read a table from a file. Without --pipeline, its columns are told from its records
    #[arg(long, value_name = "[TABLE=]PATH")]
    input: Vec<String>,

    /// Read a table from a topic, with its columns told from its records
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
        let sql = if is_bare_name(&query) { format!("SELECT * FROM {query}") } else { query };
        let session = Session {
            project: &project,
            declarations,
            inputs,
            follows: self.follow,
            resources: self.resources,
            set_aside: Default::default(),
        };
        let printed = session.print(&sql, &self.printing.printer(self.follow));
        session.set_aside.take().conclude(printed, "the result leaves out what was rejected or lost")
    }

    /// The declarations, and each input with the name of its table.
    fn infer_tables(&self, project: &Project) -> Result<(TextFile, Vec<String>)> {
        let (mut surveyed, mut inputs): (Vec<Surveyed>, _) = (Vec::new(), Vec::new());
        for input in &self.input {
            let (table, path) = split_input(input);
            let table = table.map_or_else(
                || table_name(Path::new(path).file_prefix().unwrap_or_default().to_string_lossy().as_ref()),
                str::to_owned,
            );
            inputs.push(format!("{table}={path}"));
            let position = surveyed.iter().position(|known| known.table == table).unwrap_or(surveyed.len());
            if position == surveyed.len() {
                surveyed.push(Surveyed { topic: table.clone(), table, survey: Survey::default() });
            }
            self.survey_files(path, &mut surveyed[position].survey)?;
        }
        for topic in &self.topic {
            let (table, topic) = split_input(topic);
            let table = table.map_or_else(|| table_name(topic), str::to_owned);
            surveyed.push(Surveyed {
                table,
                topic: topic.to_owned(),
                survey: self.survey_topic(project, topic)?,
            });
        }
        if surveyed.is_empty() {
            bail!("name what to read, with --input, --topic or --pipeline");
        }
        let mut declarations = Vec::new();
        for Surveyed { table, topic, survey } in surveyed {
            let purpose = Purpose {
                needs_event_time: self.query.as_deref().is_none_or(has_window),
                is_open_ended: self.propose || self.input.is_empty() && (self.follow || survey.is_partial),
            };
            let proposal = survey.propose(&table, &topic, purpose)?;
            proposal.warnings.iter().for_each(|warning| logging::warn(warning));
            declarations.push(proposal.declaration);
        }
        Ok((TextFile { path: "the proposed tables".into(), text: declarations.join("\n") }, inputs))
    }

    /// Reads all that the query will, so that no later value has more digits or a leading zero.
    fn survey_files(&self, pattern: &str, survey: &mut Survey) -> Result<()> {
        let paths = expand(pattern)?;
        let is_pipe = paths.iter().any(|path| path == "-" || !path.is_file());
        if is_pipe && !self.propose {
            bail!(
                "standard input or a pipe cannot be read twice; save it to a file, or declare its table in a --pipeline"
            );
        }
        let is_preview = self.query.as_deref().is_some_and(is_bare_name);
        let max_records = match self.printing.limit {
            _ if self.propose => SAMPLE_RECORDS,
            Some(limit) if is_preview => limit.saturating_add(SAMPLE_RECORDS),
            _ => usize::MAX,
        };
        if let Some(schema) = paths.first().and_then(|path| stored_types(path)) {
            survey.note_stored_types(&schema);
        }
        survey.read(&mut FileSource::new(paths, Layout::Unknown, Default::default()), max_records)
    }

    fn survey_topic(&self, project: &Project, topic: &str) -> Result<Survey> {
        let text = infer::raw_table("raw", topic)
            + "CREATE TABLE o WITH (connector = 'stdout'); INSERT INTO o SELECT * FROM raw";
        let planned = project.plan(&TextFile { path: "--topic".into(), text }, &project.settings)?;
        let mut source = planned.tables.sources[0].connect(true)?.source;
        source.start(None, Span::UntilCaughtUp)?;
        let mut survey = Survey::default();
        let reads_it_whole = !self.propose && !self.follow && self.printing.limit.is_none();
        survey.read(source.as_mut(), if reads_it_whole { usize::MAX } else { SAMPLE_RECORDS })?;
        Ok(survey)
    }
}

struct Surveyed {
    table: String,
    topic: String,
    survey: Survey,
}

fn is_bare_name(query: &str) -> bool {
    !query.trim().contains(char::is_whitespace)
}

fn has_window(query: &str) -> bool {
    let query = query.to_lowercase();
    let calls = query.rsplit('(').skip(1);
    let mut names = calls
        .filter_map(|before| before.trim_end().rsplit(|c: char| !c.is_alphanumeric() && c != '_').next());
    names.any(|name| matches!(name, "tumble" | "hop" | "session"))
}

fn table_name(name: &str) -> String {
    let name = name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
    Some(name.trim_matches('_')).filter(|name| !name.is_empty()).unwrap_or("input").to_owned()
}
