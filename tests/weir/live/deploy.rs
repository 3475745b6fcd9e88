//! The commands of the systemd unit and the Kubernetes manifest, run without either.

use crate::support::bucket::TestBucket;
use crate::support::services::{Installation, Process, variable};
use crate::support::{JOBS, eventually, repository};

fn between(file: &str, start: &str, end: &str) -> String {
    let text = std::fs::read_to_string(repository(file)).unwrap();
    text.split_once(start).unwrap().1.split_once(end).unwrap().0.to_owned()
}

fn leads(process: &Process) -> u64 {
    process.total("weir_leader")
}

#[test]
fn the_units_command_leads_until_it_is_stopped_and_the_manifests_takes_over() {
    let mut weir = Installation::new();
    let state = TestBucket::of(&mut weir, &variable).url;
    let unit = "deploy/systemd/weir.service";
    let on_a_machine = between(unit, "ExecStart=/usr/local/bin/weir ", "\n")
        .replace("$PIPELINES", &between(unit, "\"PIPELINES=", "\""))
        .replace("${STATE_URL}", &state)
        .replace("${METRICS_LISTEN}", "127.0.0.1:0")
        .replace("%C", "machine");
    let in_a_pod = between("deploy/kubernetes/weir.yaml", "args: [", "]")
        .replace([',', '"'], "")
        .replace("$(STATE_URL)", &state)
        .replace("0.0.0.0:9464", "127.0.0.1:0")
        .replace("/cache", "pod");
    weir.succeeds("migrate");

    let leader = weir.start(&on_a_machine);
    assert_eq!(leads(leader.await_ready()), JOBS.len() as u64);
    let standby = weir.start(&in_a_pod);
    assert_eq!(leads(standby.await_ready()), 0);
    leader.stop();
    eventually("the standby to take over", || (leads(&standby) == JOBS.len() as u64).then_some(()));
    standby.await_ready();
    standby.stop();
    assert!(weir.path("machine/weir/state").is_dir() && weir.path("pod/state").is_dir());
}
