//! The metrics in the OpenMetrics text format.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use weir_engine::Stats;

use super::families::FAMILIES;
use crate::supervisor::Watched;

pub fn text(watched: &[Watched]) -> Result<String, fmt::Error> {
    let readings = watched
        .iter()
        .map(|task| Reading { pipeline: task.name.clone(), stats: task.monitor.stats().clone() });
    let mut registry = Registry::with_prefix("weir");
    registry.register_collector(Box::new(Readings(readings.collect())));
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry)?;
    Ok(text)
}

#[derive(Debug)]
struct Reading {
    pipeline: String,
    stats: Stats,
}

#[derive(Debug)]
struct Readings(Vec<Reading>);

impl Collector for Readings {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for family in FAMILIES {
            let mut described = encoder.encode_descriptor(family.name, family.help, None, family.kind)?;
            for reading in &self.0 {
                for sample in (family.samples)(&reading.stats) {
                    let mut labels = vec![("pipeline", escaped(&reading.pipeline))];
                    labels.extend(sample.labels.iter().map(|(label, text)| (*label, escaped(text))));
                    let mut labelled = described.encode_family(&labels)?;
                    match family.kind {
                        MetricType::Counter => {
                            labelled.encode_counter::<Vec<(String, String)>, _, f64>(&sample.value, None)?
                        }
                        _ => labelled.encode_gauge(&sample.value)?,
                    }
                }
            }
        }
        Ok(())
    }
}

/// The encoder writes label values as they are.
fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n")
}
