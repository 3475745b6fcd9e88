//! The commands of docker-compose.yml, run without containers.

use crate::support::services::{Installation, http};
use crate::support::{eventually, repository};

/// A service's arguments, listening on a free loopback port instead of the container's.
pub fn command_of(service: &str) -> String {
    let compose = std::fs::read_to_string(repository("docker-compose.yml")).unwrap();
    let rest = compose.split_once(&format!("\n  {service}:\n")).unwrap().1.split_once("command: ").unwrap().1;
    let words: Vec<String> = serde_json::from_str(&rest[..=rest.find(']').unwrap()]).unwrap();
    let words = words.iter().map(|word| if word.starts_with("0.0.0.0:") { "127.0.0.1:0" } else { word });
    Vec::from_iter(words).join(" ")
}

#[test]
fn the_stack_turns_live_traffic_into_results() {
    let mut weir = Installation::new();
    weir.set("serve_read_token", "read-on-this-machine");
    weir.succeeds(&command_of("migrate"));
    let [pipelines, _traffic] = ["pipelines", "traffic"].map(|service| weir.start(&command_of(service)));
    pipelines.await_ready();
    let symbol = weir.await_rows("index_prices", 1)[0]["symbol"].as_str().unwrap().to_owned();
    assert_eq!(redis::cmd("EXISTS").arg(format!("index:{symbol}")).query(&mut weir.redis()), Ok(true));
    eventually("a row in ClickHouse", || weir.select("SELECT * FROM index_prices_view LIMIT 1").pop());
    weir.set("pipeline_urls", pipelines.url_after("metrics at"));
    let serve = weir.start(&command_of("serve"));
    let get = |path: &str| http().get(format!("{}{path}", serve.url_after("console at")));
    assert_eq!(get("/health").call().unwrap().status(), 200);
    let answer = get("/v1/pipelines").header("authorization", "Bearer read-on-this-machine").call();
    assert!(answer.unwrap().body_mut().read_to_string().unwrap().contains("index_prices"));
    pipelines.stop();
    assert!(weir.path("state").is_dir(), "the volume `state` is mounted there");
}
