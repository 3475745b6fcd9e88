//! Files in place of a lookup table, and of a topic's keys.

use crate::support::{Project, assert_mentions};

fn joined(columns: &str, options: &str, value: &str) -> String {
    format!(
        "CREATE TABLE orders (total INT, sender TEXT METADATA FROM 'key')
         WITH (connector = 'kafka', bootstrap_servers = 'k', topic = 'orders', format = 'json');
         CREATE TEMPORARY TABLE customers (key TEXT METADATA FROM 'key' PRIMARY KEY, {columns})
         WITH (connector = 'redis', address = '${{redis_url}}', {options});
         CREATE TABLE o WITH (connector = 'stdout');
         INSERT INTO o SELECT {value} AS plan FROM orders o LEFT JOIN customers c ON o.sender = c.key;"
    )
}

const RUN: &str = "run job.sql --input orders=orders --input customers=customers --output out";

#[test]
fn a_lookup_file_serves_every_format() {
    let project = Project::new();
    project.write("orders", "total,sender\n1,123456789012345678901\n2,nobody\n");
    let plain = [
        "key,plan\n123456789012345678901,gold\n",
        "Plan;KEY\ngold;123456789012345678901\n",
        "{\"KEY\":\"other\",\"key\":123456789012345678901,\"plan\":\"gold\"}\n",
        "[\n  {\"Key\": \"123456789012345678901\", \"plan\": \"gold\"}\n]",
    ];
    let whole = [
        "key,value\n123456789012345678901,\"{\"\"plan\"\":\"\"gold\"\"}\"\n",
        "{\"key\":\"123456789012345678901\",\"value\":{\"plan\":\"gold\"}}",
        plain[0],
        plain[2],
    ];
    let jobs = [
        (joined("plan TEXT", "format = 'json'", "c.plan"), &plain[..]),
        (joined("plan TEXT", "format = 'raw_string'", "c.plan"), &plain[..]),
        (
            joined("value JSON", "format = 'json', 'json.unstructured' = 'true'", "c.value->>'plan'"),
            &whole[..],
        ),
    ];
    for (job, files) in jobs {
        for file in files {
            project.write("job.sql", &job).write("customers", file).succeeds(RUN);
            assert_eq!(
                project.read("out/o.jsonl"),
                "{\"plan\":\"gold\"}\n{\"plan\":null}\n",
                "{job}\n{file}"
            );
        }
    }
    let error = project.write("customers", "key,value\na,1\n,2\n").fails(RUN);
    assert_mentions(&error, &["line 3 of customers", "no key in the field `key`"]);
    project.write("job.sql", joined("plan TEXT", "format = 'json'", "c.plan"));
    assert_mentions(&project.write("customers", "key,tier\na,gold\n").fails(RUN), &["no column `plan`"]);
}

#[test]
fn a_test_may_give_keys_and_raw_values() {
    let project = Project::new();
    project.write("job.sql", joined("plan TEXT", "format = 'raw_string'", "c.plan")).write(
        "job.test.md",
        "## joins\n\nGiven orders:\n\n| total | sender |\n| - | - |\n| 1 | a |\n\n\
         Given customers:\n\n| key | plan |\n| - | - |\n| a | gold |\n\nExpect o:\n\n| plan |\n| - |\n| gold |\n",
    );
    assert_mentions(&project.succeeds("test job.sql"), &["1 passed"]);
}
