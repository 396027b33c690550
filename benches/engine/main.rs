//! The engine alone, on one core: `cargo bench --bench engine [-- SHAPE... NODES... | memory | growth]`.
//!
//! The time covers taking each pod in, deciding, and seeing it bound. Decoding JSON is left out.

mod rig;

use std::time::Duration;

use muster::model::keys;
use muster::sandbox::build::{HOSTNAME, PodBuilder, ZONE, gang, pod, spark};
use rig::Rig;
use serde_json::{Value, json};

/// Fills a rig of this many nodes, and returns how many pods or gangs it timed.
type Shape = fn(usize) -> (Rig, usize);

const SIZES: [usize; 3] = [500, 5_000, 50_000];
const SHAPES: [(&str, Shape); 11] = [
    ("plain", plain),
    ("constrained", constrained),
    ("all-different", all_different),
    ("job-gangs", job_gangs),
    ("spark", spark_gangs),
    ("queues", many_queues),
    ("churn", churn),
    ("churn-in-queues", churn_in_queues),
    ("preemption", preemption),
    ("gang-of-1000", large_gangs),
    ("gang-of-1000-in-a-zone", large_gangs_in_zones),
];

fn main() {
    let chosen: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    if chosen == ["memory"] {
        return memory_over_short_applications();
    }
    if chosen == ["growth"] {
        return memory_by_size();
    }
    let (sizes, chosen): (Vec<_>, Vec<_>) =
        chosen.iter().partition(|it| it.parse::<usize>().is_ok());
    let sizes: Vec<_> = sizes.into_iter().flat_map(|size| size.parse()).collect();
    println!("| Shape | Nodes | Timed | Per second | Each |\n|---|--:|--:|--:|--:|");
    for (name, shape) in
        SHAPES.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|it| *it == name))
    {
        for &nodes in if sizes.is_empty() { &SIZES[..] } else { &sizes } {
            let run = |_| {
                let (rig, count) = shape(nodes);
                (rig.spent, count)
            };
            let mut runs: Vec<_> = (0..3).map(run).collect();
            runs.sort();
            let (spent, count) = runs[runs.len() / 2];
            let each = spent / count as u32;
            println!(
                "| {name} | {nodes} | {count} | {:.0} | {each:.1?} |",
                count as f64 / spent.as_secs_f64()
            );
        }
    }
}

/// Resident memory as 200,000 applications, each with its own name, user and queue, come and go.
fn memory_over_short_applications() {
    let queues = "partitions: [{placementrules: [{name: user, create: true}],
        queues: [{name: root, submitacl: '*', limits: [{users: ['*'], maxapplications: 5}]}]}]";
    let mut rig = Rig::new(500, Some(queues.into()));
    for batch in 1..=200 {
        let application = |index: usize| {
            let user = json!({"user": format!("user-{batch}-{index}")}).to_string();
            numbered(&format!("p-{batch}"), index).gang("2").annotation(keys::USER_INFO, &user)
        };
        rig.create((0..1000).map(application));
        rig.settle();
        (0..1000).for_each(|_| rig.end_oldest());
        rig.settle();
        assert!(rig.engine.is_at_rest());
        // As the scheduler does every 10 s.
        rig.engine.take_usage(Default::default());
        if batch % 50 == 0 {
            println!("after {batch},000 applications: {:.1} MiB", resident_mebibytes());
        }
    }
}

/// Resident memory with four pods on each node and a queue for every five. Pods come a thousand at
/// a time, so that little of it is the rig's own.
fn memory_by_size() {
    let (mut before, mut kept) = (resident_mebibytes(), Vec::new());
    for nodes in SIZES {
        let mut rig = Rig::new(nodes, team_queues(nodes));
        for first in (0..4 * nodes).step_by(1000) {
            rig.create((first..first + 1000).map(|index| in_team(index, nodes)));
            rig.settle();
            rig.forget_pods();
        }
        assert_eq!(rig.bound.len(), 4 * nodes);
        // Freed memory would be used again, and make the next size look smaller.
        kept.push(rig);
        let now = resident_mebibytes();
        println!("{nodes} nodes: {:.1} MiB", now - std::mem::replace(&mut before, now));
    }
}

/// Without the program's own pages. Linux only.
fn resident_mebibytes() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<f64>().unwrap() / 1024.0
}

fn drain(mut rig: Rig, pods: impl Iterator<Item = PodBuilder>) -> (Rig, usize) {
    let count = rig.create(pods);
    rig.settle();
    assert_eq!(rig.bound.len(), count);
    (rig, count)
}

fn numbered(name: &str, index: usize) -> PodBuilder {
    pod(&format!("{name}-{index}")).memory("1Gi")
}

fn plain(nodes: usize) -> (Rig, usize) {
    drain(Rig::new(nodes, None), (0..4 * nodes).map(|index| numbered("p", index)))
}

/// Hostname anti-affinity and zone spread, 50 pods an application.
fn constrained(nodes: usize) -> (Rig, usize) {
    let member = |index: usize| {
        let app = format!("app-{}", index / 50);
        let selector = json!({"matchLabels": {"applicationId": app}});
        let apart = json!([{"labelSelector": selector, "topologyKey": HOSTNAME}]);
        numbered("p", index).app(&app).spec(json!({
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart}},
            "topologySpreadConstraints": [
                {"labelSelector": selector, "topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"},
            ],
        }))
    };
    drain(Rig::new(nodes, None), (0..4 * nodes).map(member))
}

/// No two pods have the same requests or the same rules.
fn all_different(nodes: usize) -> (Rig, usize) {
    let unique = |index: usize| {
        let avoid = json!({"key": HOSTNAME, "operator": "NotIn", "values": [format!("node-{}", index % nodes)]});
        let required = json!({"nodeSelectorTerms": [{"matchExpressions": [avoid]}]});
        numbered("p", index).cpu(&format!("{}m", 100 + index % 900)).memory(&format!("{}Ki", 100_000 + index)).spec(json!({
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
            "tolerations": [{"key": format!("own-{index}"), "operator": "Exists"}],
        }))
    };
    drain(Rig::new(nodes, None), (0..4 * nodes).map(unique))
}

fn job_gangs(nodes: usize) -> (Rig, usize) {
    drain(Rig::new(nodes, None), (0..nodes / 5).flat_map(|index| gang(numbered("job", index), 20)))
}

/// A driver and nine executors, each of which is swapped for its placeholder.
fn spark_gangs(nodes: usize) -> (Rig, usize) {
    let drivers: Vec<_> =
        (0..nodes * 2 / 5).map(|index| spark(&format!("app-{index}"), 9).driver_pod()).collect();
    let (mut rig, count) = drain(Rig::new(nodes, None), drivers.iter().cloned());
    let executors = drivers.into_iter().flat_map(|driver| {
        let driver = Value::from(driver);
        let template = driver["metadata"]["annotations"]["sandbox.muster.dev/executor-template"]
            .as_str()
            .unwrap();
        let template = pod("executor").merge(serde_json::from_str(template).unwrap());
        (0..9).map(move |index| {
            template.renamed(&format!("{}-{index}", driver["metadata"]["name"].as_str().unwrap()))
        })
    });
    let count = count + rig.create(executors);
    rig.settle();
    assert_eq!(rig.bound.len(), count);
    (rig, count)
}

fn queue_file(leaves: impl Iterator<Item = String>) -> Option<String> {
    let leaves = leaves.collect::<Vec<_>>().join(",");
    Some(format!(
        "partitions: [{{name: default, queues: [{{name: root, submitacl: '*', queues: [{leaves}]}}]}}]"
    ))
}

/// One queue for every five nodes.
fn team_queues(nodes: usize) -> Option<String> {
    let leaf = |index| {
        format!("{{name: q{index}, resources: {{guaranteed: {{vcore: 10}}, max: {{vcore: 999}}}}}}")
    };
    queue_file((0..nodes / 5).map(leaf))
}

fn in_team(index: usize, nodes: usize) -> PodBuilder {
    numbered("p", index).queue(&format!("root.q{}", index % (nodes / 5)))
}

fn many_queues(nodes: usize) -> (Rig, usize) {
    drain(Rig::new(nodes, team_queues(nodes)), (0..4 * nodes).map(|index| in_team(index, nodes)))
}

/// On a full cluster with as many pods again waiting, one pod ends each millisecond.
fn churn(nodes: usize) -> (Rig, usize) {
    let pods = (0..8 * nodes).map(|index| numbered("p", index).cpu("4"));
    turn_over(Rig::new(nodes, None), pods, 2 * nodes)
}

/// Likewise, with pods waiting in every one of many queues.
fn churn_in_queues(nodes: usize) -> (Rig, usize) {
    let pods = (0..8 * nodes).map(|index| in_team(index, nodes).cpu("4"));
    turn_over(Rig::new(nodes, team_queues(nodes)), pods, 2 * nodes)
}

fn turn_over(mut rig: Rig, pods: impl Iterator<Item = PodBuilder>, count: usize) -> (Rig, usize) {
    let created = rig.create(pods);
    rig.settle();
    rig.spent = Duration::ZERO;
    for _ in 0..count {
        rig.end_oldest();
        rig.settle();
    }
    assert_eq!(rig.bound.len(), created / 2);
    (rig, count)
}

/// A queue takes back a quarter of a full cluster, one victim a pod.
fn preemption(nodes: usize) -> (Rig, usize) {
    let owner = format!("{{name: owner, resources: {{guaranteed: {{vcore: {}}}}}}}", 4 * nodes);
    let rig = Rig::new(nodes, queue_file([owner, "{name: borrower}".into()].into_iter()));
    let (mut rig, _) = drain(
        rig,
        (0..4 * nodes).map(|index| numbered("b", index).cpu("4").queue("root.borrower")),
    );
    rig.spent = Duration::ZERO;
    rig.create((0..nodes).map(|index| numbered("o", index).cpu("4").queue("root.owner")));
    rig.settle();
    assert_eq!((rig.preempted, rig.bound.len()), (nodes, 5 * nodes));
    (rig, nodes)
}

/// Counts gangs, not pods.
fn large_gangs(nodes: usize) -> (Rig, usize) {
    gangs_of_1000(nodes, |member| member)
}

/// A zone of the smallest cluster has room for 800 of these pods, so theirs are smaller.
fn large_gangs_in_zones(nodes: usize) -> (Rig, usize) {
    gangs_of_1000(nodes, |member| {
        member.cpu("500m").memory("256Mi").annotation(keys::WITHIN[0], ZONE)
    })
}

fn gangs_of_1000(nodes: usize, change: fn(PodBuilder) -> PodBuilder) -> (Rig, usize) {
    let gangs = nodes / 250;
    let members = (0..gangs).flat_map(|index| gang(change(numbered("job", index)), 1000));
    (drain(Rig::new(nodes, None), members).0, gangs)
}
