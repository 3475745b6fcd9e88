//! `weir generate`.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use chrono::{DateTime, Utc};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressIterator};
use weir_connectors::kafka::Loader;
use weir_traffic::{Event, Shape, Stream, Traffic};

use crate::logging::count;
use crate::project::Project;
use crate::settings::Overrides;
use crate::supervisor::on_stop_signal;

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

    /// One instant for all streams, since the two sides of an operation must line up.
    #[arg(skip = Utc::now())]
    invoked_at: DateTime<Utc>,

    #[command(flatten)]
    overrides: Overrides,
}

const DEFAULT_SPAN: Duration = Duration::from_secs(120);
/// Live traffic comes in rounds, each with its own incidents.
const LIVE_ROUND: Duration = Duration::from_secs(300);
/// How soon a live stream that waits for its next event notices a signal.
const STOP_CHECK_MS: i64 = 100;

fn stream_parser() -> impl TypedValueParser<Value = Stream> {
    let named =
        |name: String| Stream::EVERY.into_iter().find(|stream| stream.name() == name).ok_or("no such stream");
    PossibleValuesParser::new(Stream::EVERY.map(Stream::name)).try_map(named)
}

impl Args {
    pub fn run(self) -> Result<()> {
        let streams = if self.streams.is_empty() { &Stream::ALL[..] } else { &self.streams };
        match &self.output {
            Some(folder) if folder == "-" => match streams {
                [stream] => Ok(write_lines(self.traffic(*stream, 0, None)?.1, std::io::stdout().lock())?),
                _ => bail!("name one stream to write to standard output"),
            },
            Some(folder) => streams.iter().try_for_each(|&stream| {
                let (shape, traffic) = self.traffic(stream, 0, None)?;
                let path = write_file(traffic.progress_with(ProgressBar::new(shape.events)), stream, folder)?;
                eprintln!("Wrote {} events to {}", count(shape.events), path.display());
                Ok(())
            }),
            None => self.produce(streams),
        }
    }

    fn produce(&self, streams: &[Stream]) -> Result<()> {
        let installation = Project::open(&[], &self.overrides)?.settings.installation()?;
        let topics: Vec<String> =
            streams.iter().map(|stream| format!("{}{}", installation.topic_prefix, stream.name())).collect();
        let loader = &Loader::connect(&installation.kafka, &topics)?;
        let stopping = &Arc::new(AtomicBool::new(false));
        let signalled = Arc::clone(stopping);
        on_stop_signal(move || signalled.store(true, Ordering::Relaxed))?;
        if !self.live {
            for (&stream, topic) in streams.iter().zip(&topics) {
                self.produce_one(stream, topic, loader, stopping)?;
                if stopping.load(Ordering::Relaxed) {
                    bail!("stopped by a signal");
                }
            }
            return Ok(());
        }
        let (ended, endings) = std::sync::mpsc::channel();
        std::thread::scope(|scope| {
            for (&stream, topic) in streams.iter().zip(&topics) {
                let ended = ended.clone();
                scope.spawn(move || ended.send(self.produce_one(stream, topic, loader, stopping)));
            }
            drop(ended);
            let outcome = endings.iter().collect();
            // If one stream has failed, the others end too.
            stopping.store(true, Ordering::Relaxed);
            outcome
        })
    }

    /// Whatever it reports as sent has arrived, also when it is stopped.
    fn produce_one(&self, stream: Stream, topic: &str, loader: &Loader, stopping: &AtomicBool) -> Result<()> {
        let is_stopping = || stopping.load(Ordering::Relaxed);
        let is_endless = self.live && self.events.is_none() && self.duration.is_none();
        for round in 0.. {
            let (shape, traffic) = self.traffic(stream, round, is_endless.then_some(LIVE_ROUND))?;
            let bar = if self.live { ProgressBar::hidden() } else { ProgressBar::new(shape.events) };
            let mut sent = 0;
            for event in traffic.progress_with(bar) {
                while self.live && !is_stopping() && Utc::now().timestamp_millis() < event.time_ms {
                    wait_until(event.time_ms.min(Utc::now().timestamp_millis() + STOP_CHECK_MS));
                }
                if is_stopping() {
                    break;
                }
                loader.send(topic, Some(event.key.as_bytes()), Some(event.line.as_bytes()), None)?;
                sent += 1;
            }
            loader.flush()?;
            eprintln!("Sent {} events to the topic {topic}", count(sent));
            if !is_endless || is_stopping() {
                break;
            }
        }
        Ok(())
    }

    fn traffic(&self, stream: Stream, round: u64, span: Option<Duration>) -> Result<(Shape, Traffic)> {
        let rate = self.rate.unwrap_or(stream.default_rate());
        let events = self
            .events
            .unwrap_or((self.duration.or(span).unwrap_or(DEFAULT_SPAN).as_secs_f64() * rate) as u64);
        let span_ms = if self.live || rate <= 0.0 { 0 } else { (events as f64 / rate * 1000.0) as i64 };
        let first_ms =
            self.start.map_or(self.invoked_at.timestamp_millis().saturating_sub(span_ms), |start| {
                start.timestamp_millis()
            });
        let start_ms = first_ms.saturating_add(round as i64 * LIVE_ROUND.as_millis() as i64);
        let shape = Shape {
            seed: self.seed.wrapping_add(round),
            start_ms,
            events,
            rate,
            keys: self.keys,
            incidents: !self.no_incidents,
        };
        let traffic = Traffic::new(stream, &shape).map_err(|error| anyhow!("{}: {error}", stream.name()))?;
        Ok((shape, traffic))
    }
}

pub fn wait_until(time_ms: i64) {
    if let Ok(early_ms @ 1..) = u64::try_from(time_ms - Utc::now().timestamp_millis()) {
        std::thread::sleep(Duration::from_millis(early_ms));
    }
}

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

fn write_lines(mut events: impl Iterator<Item = Event>, out: impl Write) -> std::io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    events.try_for_each(|event| writeln!(out, "{}", event.line))?;
    out.flush()
}
