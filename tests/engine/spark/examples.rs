//! The files in examples/spark ask for what they say.

use muster::model::{Occupant, TaskGroup};
use muster::sandbox::objects;
use muster::spark::{operator_gang, submitted_gang};

fn read(name: &str) -> String {
    let path = format!("{}/examples/spark/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

/// The executors' group, and whether they use the block service.
fn submit(example: &str) -> (TaskGroup, bool) {
    let (settings, template) =
        (read(&format!("{example}.conf")), read(&format!("{example}-executor.yaml")));
    let mut inferred = submitted_gang(&Occupant::default(), &settings, Some(&template)).unwrap();
    (inferred.gang.groups.remove(1), inferred.uses_block_service)
}

#[test]
fn spot_executors_select_and_tolerate_spot_nodes() {
    let (executors, _) = submit("spot");
    let rules = &executors.shape.node_rules;
    assert!(rules.selector.has("karpenter.sh/capacity-type", "spot"));
    assert_eq!((rules.tolerations[0].key.as_str(), executors.min_member), ("spot", 4));
}

#[test]
fn executors_of_the_block_service_can_share_a_node() {
    let (executors, uses_block_service) = submit("block-service");
    assert!(uses_block_service && executors.shape.host_ports.is_empty());
    assert!(executors.labels.has(muster::engine::block_service::USES_SERVICE, "true"));
}

#[test]
fn the_operators_example_gets_pythons_overhead() {
    let gang = operator_gang(&objects::from_yaml(&read("operator.yaml")).unwrap()[0]).unwrap();
    assert_eq!(gang.groups[1].shape.requests.to_string(), "2 cpu, 5734Mi memory");
}
