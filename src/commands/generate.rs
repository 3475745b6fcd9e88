//! `weir generate`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use chrono::{DateTime, Utc};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressIterator};
use weir_tools::generate::{Producer, Recipe, Round, SendReporter, write_file, write_lines};
use weir_traffic::{Event, Stream};

use crate::arguments::Overrides;
use crate::output::logging::count;
use crate::signals::on_stop_signal;

/// Write seeded traffic, with planted incidents, to Kafka or to files
#[derive(clap::Args)]
#[command(after_help = "Examples:
  weir generate --output data                 two minutes of each stream, as files
  weir generate trades --events 1000000       a backlog in Kafka
  weir generate --live                        traffic in Kafka as it happens, until stopped")]
pub struct Args {
    /// Which streams [default: those of the four default jobs]
    #[arg(value_name = "STREAM", value_parser = stream_parser())]
    streams: Vec<Stream>,

    /// Write files to DIR instead of Kafka, or one stream to standard output with -
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,

    /// Events per stream [default: as many as fill --duration]
    #[arg(long, value_name = "N", conflicts_with = "duration")]
    events: Option<u64>,

    /// The span of event time [default: 2m; without end if --live]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    duration: Option<Duration>,

    /// Events per second of event time [default: each stream's own]
    #[arg(long, value_name = "N")]
    rate: Option<f64>,

    /// Distinct items, users or symbols [default: each stream's own]
    #[arg(long, value_name = "N")]
    keys: Option<u64>,

    /// The first event's time, in RFC 3339 [default: so that the last event is about now]
    #[arg(long, value_name = "TIME", conflicts_with = "live")]
    start: Option<DateTime<Utc>>,

    /// The same seed and start give the same bytes
    #[arg(long, default_value = "1")]
    seed: u64,

    /// Plant no incidents
    #[arg(long)]
    no_incidents: bool,

    /// Send each event to Kafka at its own time, starting now
    #[arg(long, conflicts_with = "output")]
    live: bool,

    #[command(flatten)]
    overrides: Overrides,
}

fn stream_parser() -> impl TypedValueParser<Value = Stream> {
    let named =
        |name: String| Stream::EVERY.into_iter().find(|stream| stream.name() == name).ok_or("no such stream");
    PossibleValuesParser::new(Stream::EVERY.map(Stream::name)).try_map(named)
}

impl Args {
    pub fn run(self) -> Result<()> {
        let streams = if self.streams.is_empty() { &Stream::ALL[..] } else { &self.streams };
        let recipe = self.recipe();
        match &self.output {
            Some(folder) if folder == "-" => {
                let [stream] = streams else { bail!("name one stream to write to standard output") };
                Ok(write_lines(recipe.round(*stream, 0)?.traffic, std::io::stdout().lock())?)
            }
            Some(folder) => write_files(streams, &recipe, folder),
            None => {
                let producer = Producer::connect(&self.overrides.open(&[])?, streams)?;
                on_stop_signal(producer.stopper())?;
                producer.send(&recipe, &Sending { has_bar: !self.live })
            }
        }
    }

    fn recipe(&self) -> Recipe {
        Recipe {
            events: self.events,
            duration: self.duration,
            rate: self.rate,
            keys: self.keys,
            start_ms: self.start.map(|start| start.timestamp_millis()),
            seed: self.seed,
            incidents: !self.no_incidents,
            is_live: self.live,
            now_ms: Utc::now().timestamp_millis(),
        }
    }
}

fn write_files(streams: &[Stream], recipe: &Recipe, folder: &Path) -> Result<()> {
    for &stream in streams {
        let Round { events, traffic } = recipe.round(stream, 0)?;
        let path = write_file(traffic.progress_with(ProgressBar::new(events)), stream, folder)?;
        eprintln!("Wrote {} events to {}", count(events), path.display());
    }
    Ok(())
}

struct Sending {
    has_bar: bool,
}

impl SendReporter for Sending {
    fn track(&self, round: Round) -> Box<dyn Iterator<Item = Event>> {
        let bar = if self.has_bar { ProgressBar::new(round.events) } else { ProgressBar::hidden() };
        Box::new(round.traffic.progress_with(bar))
    }

    fn sent(&self, topic: &str, events: u64) {
        eprintln!("Sent {} events to the topic {topic}", count(events));
    }
}
