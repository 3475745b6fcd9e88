//! TLS, passwords and grants.

use super::{RUN, as_user, column, create, execute, over_tls, produce, trust_only, use_database};
use crate::support::assert_mentions;
use crate::support::services::{Installation, variable};

const TABLE: &str = "CREATE TABLE stored (id Int64, v String) $MERGE_TREE";

#[test]
fn migrations_and_inserts_go_over_tls_with_a_password() {
    let mut weir = Installation::new();
    let (plain, secure) = (weir.clickhouse_url.clone(), over_tls(&weir.clickhouse_url));
    weir.set("clickhouse_url", as_user(&secure, "weir"));
    trust_only(&mut weir, &variable("WEIR_TEST_CLICKHOUSE_CA"));
    create(&weir, TABLE);
    produce(&weir, 1, &["a", "b"]);
    weir.succeeds(RUN);
    assert_eq!(column(&weir, "stored", "v"), ["a", "b"]);

    let wrong = secure.replace("://", "://weir:hunter2@");
    for command in ["check --connect", "migrate"] {
        let error = weir.fails(&format!("{command} job.sql --set clickhouse_url={wrong}"));
        assert_mentions(&error, &["AUTHENTICATION_FAILED"]);
        assert!(!error.contains("hunter2"), "{error}");
    }
    trust_only(&mut weir, &variable("WEIR_TEST_KAFKA_CA"));
    assert_mentions(&weir.fails("check --connect job.sql"), &["UnknownIssuer", "SSL_CERT_FILE"]);
    trust_only(&mut weir, "/dev/null");
    assert_mentions(&weir.fails("check --connect job.sql"), &["https needs certificate authorities"]);
    weir.succeeds(&format!("check --connect job.sql --set clickhouse_url={}", as_user(&plain, "weir")));
}

#[test]
fn a_pipeline_needs_no_grant_but_insert() {
    let mut weir = Installation::new();
    use_database(&mut weir, "writable");
    create(&weir, TABLE);
    let url = as_user(&weir.clickhouse_url, "writer");
    weir.set("clickhouse_url", url);
    produce(&weir, 1, &["a"]);
    weir.succeeds(RUN);
    assert_eq!(column(&weir, "stored", "v"), ["a"]);
    execute(&weir, "ALTER TABLE stored RESET SETTING non_replicated_deduplication_window");
    assert_mentions(&weir.fails("check --connect job.sql"), &["would take a retried insert twice"]);
}
