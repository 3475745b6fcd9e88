//! Lines as records of a Kafka topic.

use std::io::BufRead;

use anyhow::Result;
use weir_connectors::kafka::Loader;
use weir_project::Project;

/// Leaves out empty lines. Returns the topic's whole name, and how many records have arrived.
pub fn send_lines(project: &Project, topic: &str, lines: impl BufRead) -> Result<(String, u64)> {
    let installation = project.settings.installation()?;
    let topic = format!("{}{topic}", installation.topic_prefix);
    let loader = Loader::connect(&installation.kafka, std::slice::from_ref(&topic))?;
    let mut sent = 0;
    for line in lines.split(b'\n') {
        let line = line?;
        if !line.trim_ascii().is_empty() {
            loader.send(&topic, None, Some(line.strip_suffix(b"\r").unwrap_or(&line)), None)?;
            sent += 1;
        }
    }
    loader.flush()?;
    Ok((topic, sent))
}
