//! Files as people save and type them.

use super::*;
use crate::config::{NodePolicy, NodeSort};
use crate::model::Resource;

const CLEAN: &str = "
    queues:
      - name: root
        submitacl: '*'
        queues:
          - {name: '007', parent: true, maxapplications: 5, resources: {max: {vcore: '1500m', memory: 2Gi}}}
          - {name: etl, maxapplications: 5, resources: {max: {vcore: '1500m', memory: 2Gi}}}";

fn specs(text: &str) -> Vec<Arc<QueueSpec>> {
    let config = Config::parse(Some(text), None).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(config.warnings, [""; 0]);
    config.queues.declared().cloned().collect()
}

#[test]
fn the_way_a_file_is_saved_does_not_matter() {
    let clean = file(CLEAN);
    for saved in [
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "  \n\n"),
        format!("# queues\n---\n{clean}checksum: 0A1B\n---\n"),
        clean.trim_end().into(),
    ] {
        assert_eq!(specs(&saved), specs(&clean));
    }
}

#[test]
fn the_way_values_are_typed_does_not_matter() {
    let casual = "
        queues:
          - &first
            name: 007
            parent: Yes
            submitacl: '*'
            maxapplications: '5'
            resources: {guaranteed: ~, max: {cpu: 1.5, Memory: 2048 Mi}}
          - <<: *first
            name: ETL
            parent: off
            queues:";
    assert_eq!(specs(&file(casual)), specs(&file(CLEAN)));
    assert_eq!(specs(&file(&CLEAN.replace("root", "ROOT"))), specs(&file(CLEAN)));
}

#[test]
fn queues_come_parents_first_and_know_their_kind() {
    let queues =
        queues("queues: [{name: a, queues: [{name: x}]}, {name: b, parent: true}, {name: x}]");
    let kinds: Vec<_> = queues.declared().map(|queue| (queue.path.as_str(), queue.leaf)).collect();
    let expected = [
        ("root", false),
        ("root.a", false),
        ("root.a.x", true),
        ("root.b", false),
        ("root.x", true),
    ];
    assert_eq!(kinds, expected);
}

#[test]
fn huge_quotas_add_up_without_overflow_and_zero_is_a_bound() {
    let huge = "{guaranteed: {vcore: 8E, memory: 99999999999999999999999Ei}, max: {pods: 0}}";
    let queues = queues(&format!(
        "queues: [{{name: a, resources: {huge}}}, {{name: b, resources: {huge}}}]"
    ));
    let spec = leaf(&queues, "root.b");
    assert_eq!(spec.guaranteed.get(&Resource::Cpu), Some(8 * 10_i128.pow(21)));
    assert_eq!(spec.max.get(&Resource::Pods), Some(0));
}

#[test]
fn partition_settings_have_defaults_and_both_forms() {
    let plain = queues("queues: []");
    assert_eq!((plain.preemption, plain.quota_preemption), (true, false));
    assert_eq!(plain.node_sort.weights, [(Resource::Cpu, 1.0), (Resource::Memory, 1.0)]);

    let set = queues(
        "
        queues: []
        preemption: {enabled: false, quotapreemptionenabled: true}
        nodesortpolicy: {type: BinPacking, resourceweights: {vcore: 4, memory: 0.5, pods: 0}}",
    );
    assert_eq!((set.preemption, set.quota_preemption), (false, true));
    let weights = vec![(Resource::Cpu, 4.0), (Resource::Memory, 0.5)];
    assert_eq!(
        set.node_sort,
        NodeSort { policy: NodePolicy::BinPacking, is_stated: true, weights }
    );
    assert_eq!(
        queues("queues: []\nnodesortpolicy: binpacking").node_sort.policy,
        NodePolicy::BinPacking
    );
}

#[test]
fn only_the_default_partition_is_used() {
    let text = "partitions:\n- {name: gpu, queues: [{name: g}]}\n- {name: Default, queues: [{name: d, submitacl: '*'}]}";
    let config = Config::parse(Some(text), None).unwrap();
    assert_eq!(config.queues.declared().last().unwrap().path, "root.d");
    assert_says(&config.warnings[0], &["line 2", "partition \"gpu\" is ignored"]);
}

#[test]
fn an_empty_file_gives_the_default_and_says_so() {
    let config = Config::parse(Some("# nothing yet\n"), Some("")).unwrap();
    assert_eq!(by("ann").goes(&config.queues), "root.work");
    assert_eq!(config.warnings.len(), 1);
    assert_says(&config.warnings[0], &["queues.yaml", "empty"]);
}

#[test]
fn what_has_no_effect_is_named() {
    for (queue, says) in [
        ("properties: {preemption.polcy: fence}", "did you mean preemption.policy?"),
        ("properties: {application.unschedasks.backoff: 5}", "has no effect"),
        ("properties: {application.sort.policy: stateaware}", "read as fifo"),
        ("properties: {preemption.delay: 0s}", "the default, 30s"),
        ("childtemplate: {maxapplications: 1}", "add parent: true"),
        ("maxapplications: 0", "sets no limit"),
        ("resources: {max: {memory: 4096}}", "4096 bytes"),
        ("resources: {max: {gpu: 1}}", "nvidia.com/gpu"),
    ] {
        let warnings = load(&format!("queues: [{{name: a, submitacl: '*', {queue}}}]")).warnings;
        assert_eq!(warnings.len(), 1, "{warnings:?}");
        assert_says(&warnings[0], &["queues.yaml, line 3, queue root.a: ", says]);
    }
    let misplaced = load("queues: [{name: root, submitacl: '*'}, {name: a}]");
    assert_says(&misplaced.warnings[0], &["became root.root"]);
}
