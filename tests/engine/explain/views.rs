//! The lists agree with the cluster, and looking changes nothing.

use muster::engine::views::{AppFilter, AppState};
use muster::model::{Resource, Text};

use super::{capped, cluster, job};
use crate::world::*;

fn look_at_everything(world: &mut World) {
    let overview = world.engine.overview(world.now);
    let nodes = world.engine.node_details();
    let apps = world.engine.application_details(&AppFilter::default(), usize::MAX);
    assert_eq!(apps.len(), overview.activity.count(|_| true));
    let by_apps: i128 = apps.iter().map(|app| app.row.used.of(&Resource::Cpu)).sum();
    assert_eq!(by_apps, overview.queues[0].used.of(&Resource::Cpu));
    assert_eq!(nodes.len(), overview.nodes);
    let names: Vec<Text> = world.pods.values().map(|stored| stored.pod.name.clone()).collect();
    let targets = names
        .iter()
        .map(Text::to_string)
        .chain(apps.iter().map(|app| format!("app/{}", app.row.id)));
    for target in targets {
        // The engine may not have seen a pod yet.
        if let Ok(it) = world.engine.explain(world.now, "default", &target.parse().unwrap()) {
            assert!(it.summary.ends_with('.'), "{it:?}");
        }
    }
}

/// Where each pod is, tick by tick.
fn churn(seed: u64, looks: bool) -> Vec<Vec<(Text, Option<Text>)>> {
    let tree = "{name: a, resources: {max: {vcore: 9}, guaranteed: {vcore: 6}}, properties: {preemption.delay: 1s}}, {name: b}";
    let mut world = cluster(&queues(tree), 3);
    let mut random = fastrand::Rng::with_seed(seed);
    let tick = |index| {
        let (name, queue) = (format!("j{index}"), if random.bool() { "root.a" } else { "root.b" });
        let length = format!("{}ms", random.u32(500..6000));
        match random.u8(..8) {
            0 => world.submit(spark(&name, random.usize(1..5)).queue(queue).run_for(&length)),
            1 | 2 => {
                let member = job(&name, random.usize(1..5)).queue(queue).run_for(&length);
                world.create_all(gang(member, random.usize(1..4)));
            }
            _ => {}
        }
        for pause in ["1ms", "2ms", "300ms"] {
            world.run_for(pause);
            if looks {
                look_at_everything(&mut world);
            }
        }
        let members =
            world.pods.values().map(|stored| &stored.pod).filter(|it| !it.is_placeholder());
        members.map(|pod| (pod.name.clone(), pod.node.clone())).collect()
    };
    (0..40).map(tick).collect()
}

#[test]
fn looking_changes_no_decision() {
    for seed in 0..4 {
        for (tick, (seen, unseen)) in churn(seed, true).iter().zip(churn(seed, false)).enumerate() {
            assert_eq!(*seen, unseen, "seed {seed}, tick {tick}");
        }
    }
}

#[test]
fn lists_count_filter_and_page() {
    let mut world = cluster(&capped(4), 2);
    world.create_all([job("runs", 3), job("Second", 2), job("third", 2), job("huge", 5)]);
    world.submit(spark("etl", 2).queue("root.a"));
    world.create(pod("theirs").scheduler("other").on_node("n-1"));
    world.settle();

    let overview = world.engine.overview(world.now);
    let queue = &overview.queues[1];
    let cpus =
        [&queue.used, &queue.activity.pending, &overview.foreign].map(|it| it.of(&Resource::Cpu));
    assert_eq!(cpus, [3000, 7000, 1000], "absent members are pending, and what is rejected is not");
    assert_eq!(
        (queue.activity.waiting_pods["Queued"], queue.activity.waiting_pods["Rejected"]),
        (3, 1)
    );

    let ids = |filter: AppFilter| {
        let page = world.engine.applications(world.now, &filter);
        (
            page.total,
            page.applications.iter().map(|it| it.id.as_str()).collect::<Vec<_>>().join(" "),
        )
    };
    let all = AppFilter::default;
    assert_eq!(ids(all()), (5, "Second third etl huge runs".into()));
    assert_eq!(ids(AppFilter { offset: 1, limit: Some(2), ..all() }), (5, "third etl".into()));
    assert_eq!(ids(AppFilter { offset: usize::MAX, limit: Some(2), ..all() }), (5, String::new()));
    assert_eq!(ids(AppFilter { search: Some(" sECO".into()), ..all() }), (1, "Second".into()));
    assert_eq!(ids(AppFilter { state: Some(AppState::Running), ..all() }), (1, "runs".into()));
    assert_eq!(ids(AppFilter { queue: Some("root".into()), ..all() }).0, 5);
    assert_eq!(ids(AppFilter { queue: Some("ro".into()), ..all() }).0, 0);
}
