//! What kube-scheduler's verdicts cannot show: scores, the kubelet's rules and the explanations.

use muster::engine::nodes::Sitter;
use serde_json::{Value, json};

use super::objects::{HOST, With, ZONE, apart, near, node, pod, spread, term};
use super::rig::{Rig, candidate, parse_pod};

/// The nodes that so many copies of a pod get, one after the other.
fn picks(objects: &[Value], pod: &Value, count: usize) -> Vec<String> {
    let (mut rig, pod) = (Rig::with(objects), parse_pod(pod));
    let pick = |_| {
        let node = rig.framework.find(&candidate(&pod)).unwrap();
        rig.framework.seat(node, &pod.occupant, Sitter::Tentative);
        rig.framework.nodes()[node].name.to_string()
    };
    (0..count).map(pick).collect()
}

fn preferring(field: &str, rule: Value) -> Value {
    let rule = rule.with(json!({"weight": 10}));
    json!({"affinity": {field: {"preferredDuringSchedulingIgnoredDuringExecution": [rule]}}})
}

fn on(node: &str) -> Value {
    json!({"nodeName": node})
}

#[test]
fn preferences_outweigh_the_order_of_nodes_but_refuse_none() {
    let nodes = [node("roomy", "a", 100), node("tight", "b", 3)];
    let cluster = [&nodes[..], &[pod("db", "db", 1, on("tight"))]].concat();
    let to_db = json!({"podAffinityTerm": term("db", ZONE)});
    let in_b = json!({"preference": {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]}});
    let tight_first = ["tight", "tight", "roomy"];
    assert_eq!(picks(&cluster, &pod("p", "x", 1, json!({})), 3), ["roomy"; 3]);
    assert_eq!(
        picks(&cluster, &pod("p", "x", 1, preferring("podAffinity", to_db)), 3),
        tight_first
    );
    assert_eq!(
        picks(&cluster, &pod("p", "x", 1, preferring("nodeAffinity", in_b)), 3),
        tight_first
    );

    let mut tainted = cluster.clone();
    tainted[0]["spec"] = json!({"taints": [{"key": "spot", "effect": "PreferNoSchedule"}]});
    assert_eq!(picks(&tainted, &pod("p", "x", 1, json!({})), 3), tight_first);

    let from_x = preferring("podAntiAffinity", json!({"podAffinityTerm": term("x", HOST)}));
    let repelling = [&cluster[..], &[pod("shy", "shy", 0, from_x.with(on("roomy")))]].concat();
    assert_eq!(picks(&repelling, &pod("p", "x", 1, json!({})), 3), tight_first);
    let drawing = [&nodes[..], &[pod("fan", "fan", 1, near("x", HOST).with(on("tight")))]].concat();
    assert_eq!(picks(&drawing, &pod("p", "x", 1, json!({})), 3), tight_first);
}

#[test]
fn soft_spread_and_soft_anti_affinity_even_out_while_there_is_room() {
    let nodes = [node("roomy", "a", 100), node("tight", "b", 3)];
    let from_x = preferring("podAntiAffinity", json!({"podAffinityTerm": term("x", ZONE)}));
    for rules in [spread("x", ZONE, "ScheduleAnyway"), from_x] {
        let picks = picks(&nodes, &pod("p", "x", 1, rules), 8);
        assert!(picks[..6].chunks(2).all(|pair| pair[0] != pair[1]), "{picks:?}");
        assert_eq!(picks[6..], ["roomy"; 2]);
    }
}

#[test]
fn a_pod_avoids_the_nodes_whose_kubelet_would_refuse_it() {
    let running = |os: &str| json!({"metadata": {"labels": {"kubernetes.io/os": os}}});
    let strict = json!({"status": {"features": {"supplementalGroupsPolicy": true}}});
    let declaring = json!({"status": {"declaredFeatures": ["UserNamespacesHostNetworkSupport"]}});
    let mut rig = Rig::with(&[
        node("linux", "a", 1).with(running("linux")).with(strict),
        node("windows", "a", 1).with(running("windows")).with(declaring),
    ]);
    for (probe, only) in [
        (pod("p", "x", 1, json!({"os": {"name": "windows"}})), "windows"),
        (pod("p", "x", 1, json!({})).with(running("linux")), "linux"),
        (
            pod("p", "x", 1, json!({"securityContext": {"supplementalGroupsPolicy": "Strict"}})),
            "linux",
        ),
        (pod("p", "x", 1, json!({"hostNetwork": true, "hostUsers": false})), "windows"),
    ] {
        assert_eq!(Vec::from_iter(rig.verdict(&probe)), [only], "{probe}");
    }
}

#[test]
fn each_rule_explains_its_refusals() {
    let listening = json!({"containers": [{"ports": [{"hostPort": 80}]}]});
    let mounting = json!({"volumes": [{"gcePersistentDisk": {"pdName": "logs"}}]});
    let holder = listening.clone().with(mounting.clone()).with(apart("foe", ZONE)).with(on("n"));
    let limit = json!({"name": "ebs.csi.aws.com", "allocatable": {"count": 0}});
    let mut rig = Rig::with(&[
        node("n", "a", 4),
        pod("holder", "db", 0, holder),
        json!({"kind": "CSINode", "metadata": {"name": "n"}, "spec": {"drivers": [limit]}}),
    ]);
    for (app, rules, explanation) in [
        ("x", listening, "1 already had one of its host ports in use (80)"),
        ("x", mounting, "1 already had one of its disks in use (GCE disk logs)"),
        ("foe", json!({}), "1 were ruled out by another pod's anti-affinity"),
        (
            "x",
            apart("db", "kubernetes.io/hostname"),
            "1 did not meet its pod anti-affinity (kubernetes.io/hostname)",
        ),
        ("x", near("cache", ZONE), "1 did not meet its pod affinity (topology.kubernetes.io/zone)"),
        (
            "x",
            spread("x", "rack", "DoNotSchedule"),
            "1 did not meet its topology spread constraints (rack)",
        ),
        (
            "x",
            json!({"hostNetwork": true, "hostUsers": false}),
            "needs (UserNamespacesHostNetworkSupport)",
        ),
        (
            "x",
            json!({"volumes": [{"awsElasticBlockStore": {}}]}),
            "1 could attach no more volumes (ebs.csi.aws.com)",
        ),
        (
            "x",
            json!({"volumes": [{"name": "tmp", "ephemeral": {}}]}),
            "its claim p-tmp does not exist yet",
        ),
    ] {
        let diagnosis =
            rig.framework.diagnose(&candidate(&parse_pod(&pod("p", app, 1, rules)))).to_string();
        assert!(diagnosis.contains(explanation), "{diagnosis}");
    }
}
