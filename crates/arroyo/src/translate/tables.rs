//! The topics that Arroyo reads and writes, and with them the whole text.

use std::collections::BTreeMap;

use weir_connectors::SinkSpec;
use weir_connectors::kafka::{Cluster, SinkOptions};
use weir_plan::{Place, PlanError};

use super::keep_alive::BEAT;
use super::spelling::{identifier, literal, source_type};
use super::statement::Statement;
use super::translation::{Insert, Translation};
use crate::route::{INSERT, Input, KIND, Kind, MARK, TIME, travels_as_text};

/// The chance that a window's copy gets none of this many beats per copy is one in nine million.
const BEATS_PER_COPY: usize = 16;
const PASSWORD_VARIABLE: &str = "WEIR_KAFKA_PASSWORD";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Secrets {
    /// Where Arroyo cannot read them from its environment.
    Included,
    Hidden,
}

/// What only a deployment knows.
pub(crate) struct Target<'a> {
    pub parallelism: usize,
    /// By sink table: results up to this time are not written.
    pub cuts_ns: &'a BTreeMap<String, i64>,
    pub secrets: Secrets,
}

pub(super) fn beating_source(input: usize) -> String {
    format!("weir_beating_input_{input}")
}

impl Translation {
    /// The SQL of a first deployment, without secrets.
    pub fn sql(&self, parallelism: usize, since_ns: Option<i64>) -> Result<String, PlanError> {
        let cuts_ns = &self.cuts_since(since_ns);
        Ok(Statement::join(&self.statements(&Target { parallelism, cuts_ns, secrets: Secrets::Hidden })?))
    }

    pub(crate) fn cuts_since(&self, since_ns: Option<i64>) -> BTreeMap<String, i64> {
        let outputs = self.route.outputs.iter();
        outputs.filter_map(|output| Some((output.table.name.clone(), since_ns? - 1))).collect()
    }

    /// The Kafka properties whose secret values Arroyo will store, and the values.
    pub(crate) fn stored_secrets(&self) -> BTreeMap<&str, &str> {
        let inputs = self.route.inputs.iter().map(Input::cluster);
        let clusters = inputs.chain(self.route.outputs.iter().map(|output| &output.cluster));
        let stored = clusters
            .flat_map(|cluster| &cluster.properties)
            .filter(|(name, _)| is_secret(name) && *name != "sasl.password");
        stored.map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    pub(crate) fn statements(&self, target: &Target) -> Result<Vec<Statement>, PlanError> {
        let mut statements = Vec::new();
        for (index, input) in self.route.inputs.iter().enumerate() {
            let place = input.source.table.place;
            statements.extend(self.source(index, input, target)?.map(|sql| Statement { sql, place }));
        }
        statements.extend(self.views.iter().cloned());
        for (index, insert) in self.inserts.iter().enumerate() {
            statements
                .extend(self.sink(index, insert, target)?.map(|sql| Statement { sql, place: insert.place }));
        }
        for (index, input) in self.route.inputs.iter().enumerate() {
            let place = input.source.table.place;
            statements.extend(self.progress(index, input, target)?.map(|sql| Statement { sql, place }));
        }
        Ok(statements)
    }

    fn source(&self, index: usize, input: &Input, target: &Target) -> Result<[String; 3], PlanError> {
        let (table, name) = (&input.source.table, format!("weir_input_{index}"));
        let (mut declared, mut read) = (String::new(), Vec::new());
        for column in &table.columns {
            let (column_name, spelled) = (identifier(&column.name), source_type(column)?);
            if travels_as_text(&column.data_type) {
                declared += &format!("{column_name} TEXT, ");
                read.push(format!("CAST({column_name} AS {spelled}) AS {column_name}"));
            } else {
                declared += &format!("{column_name} {spelled}, ");
                read.push(column_name);
            }
        }
        let (read, beats) = (read.join(", "), target.parallelism * BEATS_PER_COPY);
        let own = [
            ("auto.offset.reset", "earliest"),
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "20"),
        ];
        Ok([
            format!(
                "CREATE TABLE {name} (\n  {declared}\n  {KIND} BIGINT NOT NULL, {TIME} TIMESTAMP NOT NULL, \
                 {MARK} TIMESTAMP NOT NULL,\n  WATERMARK FOR {TIME} AS ({MARK})\n) WITH (\n  {},\n  type = 'source', \
                 bad_data = 'drop', 'source.read_mode' = 'read_committed', 'source.offset' = 'earliest',\n  \
                 'source.group_id' = {}\n)",
                self.connection(input.cluster(), &input.topic, &own, table.place, target)?,
                literal(&input.arroyo_group()),
            ),
            format!(
                "CREATE VIEW {} AS\nSELECT {read} FROM {name} WHERE {KIND} = {}",
                identifier(&table.name),
                Kind::Row as i64
            ),
            // A row gives the number 0, and a beat each of 1 to `beats`.
            format!(
                "CREATE VIEW {} AS\nSELECT {read}, unnest(range({KIND}, {KIND} * {beats} + 1)) AS {BEAT} \
                 FROM {name} WHERE {KIND} <= {}",
                beating_source(index),
                Kind::Beat as i64
            ),
        ])
    }

    /// Arroyo's exactly-once sink loses the rows of a checkpoint if it fails while committing. So it
    /// writes at least once, and the relay drops the repeats.
    fn sink(&self, index: usize, insert: &Insert, target: &Target) -> Result<[String; 2], PlanError> {
        let (output, name) = (&self.route.outputs[insert.output], format!("weir_output_{index}"));
        // A repeat must land in the partition of the original, and one key's rows must stay in order.
        let names = |columns: &[usize]| {
            Vec::from_iter(columns.iter().map(|&column| output.table.columns[column].name.as_str()))
        };
        let mut key: Vec<&str> = match &output.sink {
            SinkSpec::Kafka(SinkOptions { key_column: Some(column), .. }) => vec![column],
            SinkSpec::Redis(options) => names(&options.key_columns()),
            _ => names(&output.table.primary_key),
        };
        if key.is_empty() && !matches!(output.sink, SinkSpec::Redis(_)) {
            key.push(TIME);
        }
        key.retain(|name| *name == TIME || insert.columns.iter().any(|given| given == name));
        let key: String = key.iter().map(|name| format!(", CAST({} AS TEXT)", identifier(name))).collect();
        let columns = Vec::from_iter(insert.columns.iter().map(|name| identifier(name))).join(", ");
        let cut = target.cuts_ns.get(&output.table.name).map(|cut_ns| format!(" WHERE {TIME} > {cut_ns}"));
        Ok([
            format!(
                "CREATE TABLE {name} WITH (\n  {},\n  type = 'sink', 'sink.key_field' = 'weir_key'\n)",
                self.connection(&output.cluster, &output.topic, PRODUCER, insert.place, target)?
            ),
            format!(
                "INSERT INTO {name}\nSELECT {columns}, {TIME}, {index} AS {INSERT}, concat('k'{key}) AS weir_key FROM {}{}",
                insert.view,
                cut.unwrap_or_default()
            ),
        ])
    }

    /// Notes each beat that the watermark has passed. Arroyo's API does not tell the watermark.
    fn progress(&self, index: usize, input: &Input, target: &Target) -> Result<[String; 2], PlanError> {
        let (route, table) = (&self.route, &input.source.table);
        Ok([
            format!(
                "CREATE TABLE weir_progress_{index} WITH (\n  {},\n  type = 'sink'\n)",
                self.connection(route.home(), &route.progress_topic, PRODUCER, table.place, target)?
            ),
            format!(
                "INSERT INTO weir_progress_{index}\nSELECT {} AS source, CAST(window.end AS BIGINT) - 1 AS {TIME} FROM (\n  \
                 SELECT tumble(INTERVAL '1 second') AS window, count(*) AS beats FROM weir_input_{index} \
                 WHERE {KIND} = {} GROUP BY 1\n)",
                literal(&table.name),
                Kind::Beat as i64
            ),
        ])
    }

    fn connection(
        &self,
        cluster: &Cluster,
        topic: &str,
        own: &[(&str, &str)],
        place: Place,
        target: &Target,
    ) -> Result<String, PlanError> {
        let mut properties: BTreeMap<&str, &str> = own.iter().copied().collect();
        properties.extend(cluster.properties.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let mut options = format!(
            "connector = 'kafka', format = 'json', bootstrap_servers = {}, topic = {}",
            literal(&cluster.brokers),
            literal(topic)
        );
        if let Some(password) = properties.remove("sasl.password") {
            let mut take = |name, default| literal(properties.remove(name).unwrap_or(default));
            let (protocol, user) = (take("security.protocol", "SASL_PLAINTEXT"), take("sasl.username", ""));
            let mechanism = properties.remove("sasl.mechanisms").or(properties.remove("sasl.mechanism"));
            let variable = match self.password == password {
                true => PASSWORD_VARIABLE.to_owned(),
                false => password_variable(cluster),
            };
            options += &format!(
                ",\n  'auth.type' = 'sasl', 'auth.protocol' = {protocol}, 'auth.mechanism' = {}, \
                 'auth.username' = {user},\n  'auth.password' = '{{{{ {variable} }}}}'",
                literal(mechanism.unwrap_or("PLAIN"))
            );
        }
        let mut listed = Vec::new();
        for (name, value) in properties {
            if value.contains(['=', ',']) {
                let message =
                    format!("Arroyo would cut the value of the Kafka property `{name}` at its `=` or `,`");
                return Err(PlanError::new(place, message));
            }
            let is_hidden = target.secrets == Secrets::Hidden && is_secret(name);
            listed.push(format!("{name}={}", if is_hidden { "<hidden>" } else { value }));
        }
        Ok(format!("{options},\n  client_configs = {}", literal(&listed.join(","))))
    }
}

/// Retries must not reorder a key's rows, and the relay reports a row that is too large.
const PRODUCER: &[(&str, &str)] = &[("enable.idempotence", "true"), ("message.max.bytes", "67108864")];

/// For a password that is not the installation's: the variable is named after its user.
fn password_variable(cluster: &Cluster) -> String {
    let user = cluster.properties.get("sasl.username").map_or("", String::as_str).chars();
    let user: String =
        user.map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' }).collect();
    format!("{PASSWORD_VARIABLE}_{user}")
}

fn is_secret(property: &str) -> bool {
    ["password", "passphrase", "secret", "key.pem", "oauthbearer.config"]
        .iter()
        .any(|sign| property.contains(sign))
}
