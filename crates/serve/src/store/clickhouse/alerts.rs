//! The SQL that reads the alerts of all sources as one.

use weir_connectors::alerts::{COLUMNS, SHADOW, SPARED_BY};
use weir_connectors::clickhouse::{ResultTable, StoredColumn, literal, quoted};

use super::statement::Statement;
use crate::store::dataset::TIE;

const VALUE: &str = "toString(stored.value)";

/// For each source: the columns of the dataset of alerts.
pub fn each_with_evidence(sources: &[&ResultTable]) -> Vec<String> {
    let select = |source: &&ResultTable| {
        let member = |column: &StoredColumn| {
            let (name, stored) =
                (serde_json::Value::from(column.name.as_str()), format!("stored.{}", quoted(&column.name)));
            let json = if column.holds_json() { stored } else { format!("toJSONString({stored})") };
            format!("{}, ifNull({json}, 'null')", literal(&format!("{name}:")))
        };
        let further = source.columns.iter().filter(|column| !COLUMNS.contains(&column.name.as_str()));
        let members = Vec::from_iter(further.map(member));
        let members = if members.is_empty() { "''".to_owned() } else { members.join(", ',', ") };
        let tie = format!("toInt64(cityHash64({}, ifNull({VALUE}, ''))) AS {TIE}", literal(&source.name));
        format!(
            "({})",
            source.select_alerts(VALUE, &[format!("concat('{{', {members}, '}}') AS evidence"), tie])
        )
    };
    sources.iter().map(select).collect()
}

/// The six columns of all sources, and `spared_by`.
pub fn united(sources: &[&ResultTable]) -> String {
    let selects = sources.iter().map(|source| source.select_alerts(VALUE, &[source.spared_by()]));
    format!("({})", Vec::from_iter(selects).join(" UNION ALL "))
}

/// A subject is open until a review covers its newest alert.
pub fn queue(sources: &[&ResultTable]) -> String {
    format!(
        "(SELECT latest, subject_type, subject, rules, alerts, longest AS restrict_until, last_spared_by AS spared_by, \
         multiIf(ifNull(lifted >= latest, false), 'lifted', ifNull(reviewed >= latest, false), 'confirmed', 'open') AS status \
         FROM (SELECT subject_type, subject, max(window_end) AS latest, arraySort(groupUniqArray(toString(rule))) AS rules, \
         count() AS alerts, max(if(ifNull(window_end <= lifted_through, false), NULL, restrict_until)) AS longest, \
         if(min({SPARED_BY} != ''), argMax({SPARED_BY}, window_end), '') AS last_spared_by, \
         any(lifted_through) AS lifted, any(reviewed_through) AS reviewed \
         FROM {} AS fired LEFT JOIN (SELECT subject_type, subject, \
         max(if(decision = 'lift', through, NULL)) AS lifted_through, max(toNullable(through)) AS reviewed_through \
         FROM reviews_view WHERE decision IN ('confirm', 'lift') GROUP BY subject_type, subject \
         ) AS reviews USING (subject_type, subject) GROUP BY subject_type, subject))",
        united(sources)
    )
}

/// Gives a record for each rule that has fired since then.
pub fn rules(sources: &[&ResultTable], from_ms: i64) -> Statement {
    let mut statement = Statement::default();
    let from = statement.bind_time(from_ms);
    statement.sql = format!(
        "SELECT rule, max(window_end) AS latest, toBool(argMax({SPARED_BY}, window_end) = '{SHADOW}') AS in_shadow, \
         count() AS alerts, uniqExact(fired.kind, fired.subject) AS subjects, \
         countIf(verdict != '') AS reviewed, countIf(verdict = 'lift') AS lifted \
         FROM (SELECT toString(rule) AS rule, toString(subject_type) AS kind, subject, window_end, {SPARED_BY} \
         FROM {} WHERE window_end >= {from}) AS fired \
         ASOF LEFT JOIN (SELECT toString(subject_type) AS kind, subject, through, max(toString(decision)) AS verdict \
         FROM reviews_view WHERE decision IN ('confirm', 'lift') AND through >= {from} GROUP BY kind, subject, through \
         ) AS reviews ON fired.kind = reviews.kind AND fired.subject = reviews.subject \
         AND fired.window_end <= reviews.through GROUP BY rule ORDER BY alerts DESC, rule",
        united(sources)
    );
    statement
}
