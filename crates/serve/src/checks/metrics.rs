//! What Prometheus is told of the checks.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use weir_check::Decision;

use super::log::DecisionLog;

/// Reasons may be computed from requests. Further ones are counted as `other`.
const MAX_REASONS: usize = 100;
const SECONDS: [f64; 10] = [0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.1, 0.5, 1.0, 5.0];

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    registry: Registry,
    decisions: Family<Labels, Counter>,
    repeats: Family<Labels, Counter>,
    refusals: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
}

/// Those of one check.
pub struct CheckMetrics {
    name: String,
    decisions: Family<Labels, Counter>,
    refusals: Family<Labels, Counter>,
    allowed: Counter,
    repeats: Counter,
    /// By outcome and reason.
    others: Mutex<HashMap<(&'static str, String), Counter>>,
    pub seconds: Histogram,
}

impl Metrics {
    pub fn new(log: &DecisionLog) -> Self {
        let mut registry = Registry::with_prefix("weir_check");
        let (decisions, repeats, refusals) = (Family::default(), Family::default(), Family::default());
        let seconds = Family::<Labels, Histogram>::new_with_constructor(|| Histogram::new(SECONDS));
        registry.register("decisions", "Requests decided, by outcome and reason", decisions.clone());
        registry.register("repeats", "Requests that got an earlier answer again", repeats.clone());
        registry.register("refusals", "Requests that could not be decided, by HTTP status", refusals.clone());
        registry.register("seconds", "From a request's body to its answer", seconds.clone());
        registry.register("unstored_decisions", "Decisions that wait for ClickHouse", log.unstored.clone());
        registry.register("dropped_decisions", "Decisions that found no room to wait", log.dropped.clone());
        Self { registry, decisions, repeats, refusals, seconds }
    }

    pub fn of(&self, check: &str) -> CheckMetrics {
        let labels = vec![("check", check.to_owned())];
        let metrics = CheckMetrics {
            name: check.to_owned(),
            decisions: self.decisions.clone(),
            refusals: self.refusals.clone(),
            allowed: self.decisions.get_or_create(&decision_labels(check, "allowed", "ok")).clone(),
            repeats: self.repeats.get_or_create(&labels).clone(),
            others: Mutex::default(),
            seconds: self.seconds.get_or_create(&labels).clone(),
        };
        // A rate needs a sample from before the first.
        metrics.refusals_with(503);
        metrics
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

impl CheckMetrics {
    pub fn count(&self, decision: &Decision) {
        let (outcome, reason) = match (&decision.reason, &decision.shadow_reason) {
            _ if decision.is_repeat => {
                self.repeats.inc();
                return;
            }
            (None, None) => {
                self.allowed.inc();
                return;
            }
            (Some(reason), _) => ("denied", reason),
            (None, Some(reason)) => ("shadow", reason),
        };
        let mut others = self.others.lock().unwrap_or_else(PoisonError::into_inner);
        let mut key = (outcome, reason.clone());
        if others.len() >= MAX_REASONS && !others.contains_key(&key) {
            key.1 = "other".to_owned();
        }
        let counter = |(outcome, reason): &(&str, String)| {
            self.decisions.get_or_create(&decision_labels(&self.name, outcome, reason)).clone()
        };
        others.entry(key).or_insert_with_key(counter).inc();
    }

    pub fn refusals_with(&self, status: u16) -> Counter {
        self.refusals
            .get_or_create(&vec![("check", self.name.clone()), ("status", status.to_string())])
            .clone()
    }
}

/// The encoder writes label values as they are.
fn decision_labels(check: &str, outcome: &str, reason: &str) -> Labels {
    let reason = reason.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    vec![("check", check.to_owned()), ("outcome", outcome.to_owned()), ("reason", reason)]
}
