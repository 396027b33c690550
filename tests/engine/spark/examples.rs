//! The files in examples/spark ask for what they say.

use muster::model::Occupant;
use muster::sandbox::objects;
use muster::spark::{operator_gang, submitted_gang};

fn read(name: &str) -> String {
    let path = format!("{}/examples/spark/{name}", env!("CARGO_MANIFEST_DIR"));
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn spot_executors_select_and_tolerate_spot_nodes() {
    let (settings, template) = (read("spot.conf"), read("spot-executor.yaml"));
    let inferred = submitted_gang(&Occupant::default(), &settings, Some(&template)).unwrap();
    let executors = &inferred.gang.groups[1];
    let rules = &executors.shape.node_rules;
    assert!(rules.selector.has("karpenter.sh/capacity-type", "spot"));
    assert_eq!((rules.tolerations[0].key.as_str(), executors.min_member), ("spot", 4));
}

#[test]
fn the_operators_example_gets_pythons_overhead() {
    let gang = operator_gang(&objects::from_yaml(&read("operator.yaml")).unwrap()[0]).unwrap();
    assert_eq!(gang.groups[1].shape.requests.to_string(), "2 cpu, 5734Mi memory");
}
