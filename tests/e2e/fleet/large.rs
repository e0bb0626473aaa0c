//! A fleet of thousands.

use bootpack_tests::Finished;
use bootpack_tests::cloud::{Effect, Fault, Gate, Service};
use serde_json::json;

use crate::{Fleet, named};

#[test]
fn five_thousand_vms_are_listed_in_pages_and_asked_a_few_at_a_time() {
    let fleet = Fleet::new();
    for number in 0..5000 {
        let state = if number % 2000 == 1999 { "failed" } else { "succeeded" };
        let vm = fleet.add_reporting_vm(&format!("n-{number:04}"), state, json!({}));
        vm.edit(|vm| vm.zone = format!("us-central1-{}", ["a", "b", "c"][number % 3]));
    }
    let gate = Gate::default();
    let pause = Fault::new(Effect::Wait(gate.clone())).service(Service::Compute);
    fleet.cloud.inject(pause.on("getGuestAttributes"));
    let waiter = fleet.start_waiting(&["--json", "--count", "5000"]);
    gate.await_arrivals(32);
    gate.open();
    let summary = Finished::from(waiter.wait_with_output().unwrap()).failure().json();
    assert_eq!(named(&summary, "failed"), ["n-1999", "n-3999"]);
    assert_eq!(summary["counts"]["succeeded"], 4998);

    let requests = fleet.cloud.requests_to(Service::Compute);
    assert_eq!(requests.iter().filter(|it| it.mentions("aggregated")).count(), 10);
    assert_eq!(requests.len(), 10 + 5000);
    assert_eq!(fleet.cloud.most_requests_at_once(), 32);
}
