//! Traffic as records of Kafka topics.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use chrono::Utc;
use weir_connectors::kafka::Loader;
use weir_project::Project;
use weir_traffic::{Event, Stream};

use super::recipe::{Recipe, Round};

/// How soon a live stream that waits for its next event notices a stop.
const STOP_CHECK: Duration = Duration::from_millis(100);

pub trait SendReporter: Sync {
    /// Gives the round's events, and may show how many have been taken.
    fn track(&self, round: Round) -> Box<dyn Iterator<Item = Event>>;

    /// These events have arrived, also if the round was stopped.
    fn sent(&self, topic: &str, events: u64);
}

pub struct Producer {
    streams: Vec<Stream>,
    topic_prefix: String,
    loader: Loader,
    stopping: Arc<AtomicBool>,
}

impl Producer {
    pub fn connect(project: &Project, streams: &[Stream]) -> Result<Self> {
        let installation = project.settings.installation()?;
        let topic_prefix = installation.topic_prefix;
        let topics = Vec::from_iter(streams.iter().map(|&stream| topic_of(&topic_prefix, stream)));
        let loader = Loader::connect(&installation.kafka, &topics)?;
        Ok(Self { streams: streams.to_vec(), topic_prefix, loader, stopping: Arc::default() })
    }

    /// Calling the result makes `send` return soon.
    pub fn stopper(&self) -> impl FnOnce() + Send + use<> {
        let stopping = Arc::clone(&self.stopping);
        move || stopping.store(true, Ordering::Relaxed)
    }

    pub fn send(&self, recipe: &Recipe, reporter: &dyn SendReporter) -> Result<()> {
        if recipe.is_live {
            return self.send_together(recipe, reporter);
        }
        for &stream in &self.streams {
            self.send_stream(stream, recipe, reporter)?;
            if self.is_stopping() {
                bail!("stopped by a signal");
            }
        }
        Ok(())
    }

    fn send_together(&self, recipe: &Recipe, reporter: &dyn SendReporter) -> Result<()> {
        let (ended, endings) = std::sync::mpsc::channel();
        std::thread::scope(|scope| {
            for &stream in &self.streams {
                let ended = ended.clone();
                scope.spawn(move || ended.send(self.send_stream(stream, recipe, reporter)));
            }
            drop(ended);
            let outcome = endings.iter().collect();
            // If one stream has failed, the others end too.
            self.stopping.store(true, Ordering::Relaxed);
            outcome
        })
    }

    fn send_stream(&self, stream: Stream, recipe: &Recipe, reporter: &dyn SendReporter) -> Result<()> {
        let topic = topic_of(&self.topic_prefix, stream);
        for number in 0.. {
            let mut sent = 0;
            for event in reporter.track(recipe.round(stream, number)?) {
                if recipe.is_live {
                    self.wait_until(event.time_ms);
                }
                if self.is_stopping() {
                    break;
                }
                self.loader.send(&topic, Some(event.key.as_bytes()), Some(event.line.as_bytes()), None)?;
                sent += 1;
            }
            self.loader.flush()?;
            reporter.sent(&topic, sent);
            if !recipe.is_endless() || self.is_stopping() {
                break;
            }
        }
        Ok(())
    }

    fn wait_until(&self, time_ms: i64) {
        while !self.is_stopping()
            && let Ok(early_ms @ 1..) = u64::try_from(time_ms - Utc::now().timestamp_millis())
        {
            std::thread::sleep(Duration::from_millis(early_ms).min(STOP_CHECK));
        }
    }

    fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}

fn topic_of(prefix: &str, stream: Stream) -> String {
    format!("{prefix}{}", stream.name())
}
