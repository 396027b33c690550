//! Dynamic resource allocation in gangs, queues and preemption.

use muster::engine::Action;
use serde_json::{Value, json};

use crate::faults::for_each_seed;
use crate::world::*;

const COUNTED_AS: &str = "gpu.sandbox.muster.dev.deviceclass.resource.k8s.io/devices";
const LARGE: &str =
    "device.capacity['gpu.sandbox.muster.dev'].memory.isGreaterThan(quantity('40Gi'))";

/// Nodes of 16 CPUs with this many GPUs each, and templates named after how many they claim.
fn with_gpus(queues: &str, counts: &[usize]) -> World {
    let mut world = if queues.is_empty() { World::new("") } else { World::with_queues(queues, 0) };
    world.set_devices(gpu_class());
    for (at, count) in counts.iter().enumerate() {
        world.add_node(node(&format!("n-{at}")).cpu("16"));
        world.set_devices(gpus(&format!("n-{at}"), *count, "a10", "24Gi"));
    }
    for count in 1..=4 {
        world.set_devices(claim_template(&format!("x{count}"), gpu_claim(count, &[])));
    }
    world
}

fn sharing(pod: PodBuilder, claim: &str) -> PodBuilder {
    pod.spec(json!({"resourceClaims": [{"name": "gpu", "resourceClaimName": claim}]}))
}

/// As another scheduler would write it.
fn foreign_claim(name: &str, node: &str, device: &str) -> Value {
    let mut claim = device_object("ResourceClaim", name, gpu_claim(1, &[]));
    let result = json!({"request": "gpu", "driver": GPU, "pool": node, "device": device});
    claim["status"] = json!({"allocation": {"devices": {"results": [result]}}, "reservedFor": [{"resource": "others", "uid": name}]});
    claim
}

#[test]
fn small_pods_are_packed_unless_a_node_sort_policy_is_set() {
    let fair = "partitions: [{name: default, nodesortpolicy: {type: fair}, queues: [{name: root, submitacl: '*'}], placementrules: [{name: tag, value: namespace, create: true}]}]";
    for (queues, large) in [("", 1), (fair, 0)] {
        let mut world = World::new(queues);
        world.add_nodes(node("n").cpu("8").resource("nvidia.com/gpu", "4"), 2);
        world.create_all(pods(pod("small").cpu("1").resource("nvidia.com/gpu", "1"), 2));
        world.settle();
        world.create(pod("large").cpu("1").resource("nvidia.com/gpu", "4"));
        world.settle();
        world.assert_running("large", large);
    }
}

#[test]
fn a_preferred_affinity_outweighs_packing() {
    let mut world = with_gpus("", &[4, 4]);
    world.create(pod("first").claims("x1").node_selector(HOSTNAME, "n-0"));
    let term =
        json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["n-1"]}]});
    let preferred = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]});
    world.settle();
    world.create(pod("second").claims("x1").spec(json!({"affinity": {"nodeAffinity": preferred}})));
    world.create(pod("third").claims("x2").node_selector(HOSTNAME, "n-0"));
    world.settle();
    assert_eq!(world.devices_of("second"), ["n-1/gpu-0"]);
    assert_eq!(world.devices_of("third"), ["n-0/gpu-1", "n-0/gpu-2"]);
}

#[test]
fn a_gang_gets_all_its_devices_or_none_and_absent_members_keep_theirs() {
    let mut world = with_gpus("", &[2, 2]);
    world.create(pod("early").claims("x1").run_for("1m"));
    world.settle();
    let member = |name: &str| pod(name).app("team").gang("4").claims("x1");
    world.create(member("member-0"));
    world.run_for("30s");
    assert_eq!((world.running("member"), world.allocated_devices().len()), (0, 1));
    world.run_for("40s");
    world.assert_running("member", 1);
    world.create(pod("late").claims("x1"));
    world.settle();
    world.restart();
    world.settle();
    world.create_all(["member-1", "member-2", "member-3"].map(member));
    world.settle();
    assert_eq!((world.running("member"), world.running("late")), (4, 0));
}

#[test]
fn a_queue_counts_devices_and_a_shared_claim_once() {
    let mut world =
        with_gpus(&format!("{{name: a, resources: {{max: {{{COUNTED_AS}: 3}}}}}}"), &[2, 4]);
    world.set_devices(device_object("ResourceClaim", "common", gpu_claim(2, &[])));
    world.create_all(gang(sharing(pod("team"), "common").queue("root.a").run_for("1m"), 3));
    world.settle();
    world.create(sharing(pod("guest"), "common").queue("root.a").run_for("5m"));
    world.create_all(pods(pod("own").claims("x1").queue("root.a"), 2));
    for wait in ["10s", "2m"] {
        world.run_for(wait);
        assert_eq!((world.running("guest"), world.running("own")), (1, 1));
        assert!(world.waits("own-1", WaitReason::Queued).contains(COUNTED_AS));
        world.restart();
    }
    assert_eq!(world.in_phase("team", Phase::Succeeded), 3);
    world.run_for("5m");
    world.assert_running("own", 2);
}

#[test]
fn preemption_frees_the_very_devices_that_a_selector_needs() {
    let queues =
        format!("{{name: a}}, {{name: b, resources: {{guaranteed: {{{COUNTED_AS}: 1}}}}}}");
    let mut world = with_gpus(&queues, &[3]);
    let index = |at: usize| format!("device.attributes['{GPU}'].index == {at}");
    for at in 0..3 {
        world.set_devices(claim_template(&format!("only-{at}"), gpu_claim(1, &[&index(at)])));
        world.create(pod(&format!("low-{at}")).claims(&format!("only-{at}")).queue("root.a"));
        world.settle();
    }
    world.create(pod("urgent").claims("only-1").queue("root.b"));
    world.run_for("2m");
    assert_eq!(
        (world.devices_of("urgent"), &world.preempted),
        (vec!["n-0/gpu-1".into()], &vec!["low-1".into()])
    );
}

#[test]
fn a_pod_that_wants_a_whole_node_is_not_starved_by_small_ones() {
    let mut world = with_gpus("", &[4]);
    for round in 0..40 {
        world.create(pod(&format!("small-{round}")).claims("x1").run_for("70s"));
        if round == 5 {
            world.create(pod("whole").claims("x4").run_for("10s"));
        }
        world.run_for("20s");
    }
    assert_eq!(world.in_phase("whole", Phase::Succeeded), 1);
}

#[test]
fn the_reason_names_the_selector_or_the_feature_that_leaves_too_few() {
    let mut world = with_gpus("", &[2]);
    let mut parted = gpus("n-0", 1, "h100", "80Gi");
    json_patch::merge(
        &mut parted,
        &json!({"metadata": {"name": "parted"}, "spec": {"pool": {"name": "parted"}}}),
    );
    parted["spec"]["devices"][0]["consumesCounters"] = json!([{"counterSet": "card"}]);
    world.set_devices(parted);
    let faulty = "device.attributes['other.example.com'].colour == 'red'";
    let looping = "lists.range(100).all(a, lists.range(100).all(b, a + b >= 0))";
    for (name, selector) in [("large", LARGE), ("faulty", faulty), ("looping", looping)] {
        world.set_devices(claim_template(name, gpu_claim(1, &[selector])));
    }
    world.create_all(
        ["large", "faulty", "looping", "missing", "x1"].map(|name| pod(name).claims(name)),
    );
    world.settle();
    world.assert_running("x1", 1);
    for (name, phrase) in [
        ("large", format!("has 3 in the cluster, 1 pass `{LARGE}`, 1 need partitions")),
        ("faulty", format!("selector `{faulty}` fails")),
        ("looping", format!("selector `{looping}` fails")),
        ("missing", "template missing does not exist".into()),
    ] {
        let message = world.waits(name, WaitReason::Unschedulable);
        assert!(message.contains(&phrase), "{message}");
    }
    world.set_devices(claim_template("missing", gpu_claim(1, &[])));
    world.settle();
    world.assert_running("missing", 1);
}

#[test]
fn a_pool_with_a_slice_missing_gives_nothing() {
    let mut world = with_gpus("", &[0]);
    let mut slice = gpus("n-0", 1, "a10", "24Gi");
    slice["spec"]["pool"]["resourceSliceCount"] = json!(2);
    world.set_devices(slice.clone());
    world.create(pod("one").claims("x1"));
    world.settle();
    world.assert_running("one", 0);
    (slice["metadata"]["name"], slice["spec"]["devices"]) = (json!("second"), Value::Null);
    world.set_devices(slice);
    world.settle();
    world.assert_running("one", 1);
}

#[test]
fn the_first_alternative_is_looked_for_on_every_node() {
    let mut world = with_gpus("", &[2, 0]);
    world.set_devices(gpus("n-1", 8, "h100", "80Gi"));
    let large = json!({"name": "large", "deviceClassName": GPU, "selectors": [{"cel": {"expression": LARGE}}], "count": 8});
    let small = json!({"name": "small", "deviceClassName": GPU, "count": 2});
    world.set_devices(claim_template(
        "either",
        json!({"devices": {"requests": [{"name": "gpu", "firstAvailable": [large, small]}]}}),
    ));
    world.create_all(pods(pod("train").claims("either"), 2));
    world.settle();
    assert_eq!([0, 1].map(|at| world.devices_of(&format!("train-{at}")).len()), [8, 2]);
}

#[test]
fn a_class_serves_an_extended_resource_where_no_device_plugin_does() {
    let mut world = with_gpus("", &[2]);
    let mut class = gpu_class();
    class["spec"]["extendedResourceName"] = json!("example.com/gpu");
    world.set_devices(class);
    world.add_node(node("plugin").resource("example.com/gpu", "2"));
    world.create_all(pods(pod("plain").resource("example.com/gpu", "1"), 5));
    world.settle();
    assert_eq!((world.running("plain"), world.allocated_devices().len()), (4, 2));
}

#[test]
fn a_device_that_another_scheduler_took_first_is_given_back_and_a_later_one_is_reported() {
    let mut world = with_gpus("", &[2]);
    (world.actions, world.faults.delay) = (Some(Vec::new()), 50);
    world.create(pod("ours").claims("x1"));
    let has_written = |world: &World| {
        world.actions.iter().flatten().any(|(_, it)| matches!(it, Action::Devices(_)))
    };
    assert!(world.run_until("5s", has_written));
    world.set_devices(foreign_claim("first", "n-0", "gpu-0"));
    world.run_for("5s");
    assert_eq!((world.running("ours"), world.devices_of("ours")), (1, vec!["n-0/gpu-1".into()]));
    assert!(world.events("DeviceConflict").is_empty());
    world.set_devices(foreign_claim("later", "n-0", "gpu-1"));
    world.settle();
    assert_eq!(world.events("DeviceConflict").len(), 1);
}

#[test]
fn a_pod_that_cannot_be_bound_gives_its_devices_back() {
    let mut world = with_gpus("", &[1]);
    world.refuses =
        |action| matches!(action, Action::Bind(it) if it.pod.name == "refused").then_some(403);
    world.create(pod("refused").claims("x1"));
    world.run_for("1m");
    world.create(pod("next").claims("x1"));
    world.run_for("1m");
    assert_eq!((world.running("next"), world.devices_of("refused").len()), (1, 0));
}

#[test]
fn under_faults_no_device_is_given_twice_or_left_allocated() {
    for_each_seed(8, |seed| {
        let (mut world, mut random) = (with_gpus("", &[4, 4, 2]), fastrand::Rng::with_seed(seed));
        world.random.seed(seed);
        world.set_devices(device_object("ResourceClaim", "common", gpu_claim(1, &[])));
        (world.faults, world.checks_gangs) =
            (Faults { delay: 300, refusals: 0.05, repeats: 0.1 }, false);
        for round in 0..20 {
            let member = pod(&format!("job{round}")).run_for(&format!("{}s", random.u8(1..9)));
            match random.u8(..4) {
                0 => world.create_all(gang(member.claims("x2"), random.usize(2..5))),
                1 => world.create(sharing(member, "common")),
                _ => world.create(member.claims(&format!("x{}", random.u8(1..5)))),
            }
            world.run_for(&format!("{}ms", random.u32(..3000)));
            if random.u8(..3) == 0 {
                world.restart();
            }
        }
        world.faults = Faults::default();
        world.run_for("30m");
        let unfinished: Vec<_> = world
            .named("job")
            .filter(|it| !it.pod.status.has_ended())
            .map(|it| (&it.pod.name, &it.pod.status.unscheduled))
            .collect();
        assert!(unfinished.is_empty(), "{unfinished:?}");
        assert_eq!(world.allocated_devices(), [""; 0]);
    });
}

/// A member wants this many GPUs, of any kind or only large ones.
type Wish = (usize, bool);

/// `nodes` are the small and the large GPUs that are free on each.
fn fits_somehow(wishes: &[Wish], nodes: &mut [[usize; 2]]) -> bool {
    let [(count, is_large), rest @ ..] = wishes else { return true };
    (0..nodes.len()).any(|at| {
        let [small, large] = nodes[at];
        let of_small = if *is_large { 0 } else { small.min(*count) };
        let Some(left) = large.checked_sub(count - of_small) else { return false };
        nodes[at] = [small - of_small, left];
        let fits = fits_somehow(rest, nodes);
        nodes[at] = [small, large];
        fits
    })
}

/// `MUSTER_SEEDS` sets the number of cases.
#[test]
fn small_gangs_with_devices_and_topology_are_placed_where_exhaustive_search_places_them() {
    let (mut possible, mut missed) = (0, Vec::new());
    for seed in crate::faults::seeds(300) {
        let (mut world, mut random) = (with_gpus("", &[]), fastrand::Rng::with_seed(seed));
        let mut racks = vec![Vec::new(); random.usize(2..5)];
        for at in 0..random.usize(4..10) {
            let (name, rack) = (format!("n-{at}"), random.usize(..racks.len()));
            let mut sizes = [vec!["24Gi"; random.usize(..5)], vec!["80Gi"; random.usize(..5)]];
            racks[rack].push([0, 1].map(|it| sizes[it].len()));
            random.shuffle(&mut sizes);
            let mut slice = gpus(&name, sizes.concat().len(), "any", "0");
            for (at, size) in sizes.concat().into_iter().enumerate() {
                slice["spec"]["devices"][at]["capacity"]["memory"]["value"] = json!(size);
            }
            world.add_node(node(&name).label(RACK, &rack.to_string()));
            world.set_devices(slice);
        }
        let wishes: Vec<Wish> =
            (0..random.usize(2..6)).map(|_| (random.usize(1..4), random.bool())).collect();
        for (at, (count, is_large)) in wishes.iter().enumerate() {
            let name = format!("member-{at}");
            world.set_devices(claim_template(
                &name,
                gpu_claim(*count, &[LARGE][..usize::from(*is_large)]),
            ));
            world.create(
                pod(&name)
                    .app("team")
                    .gang(&wishes.len().to_string())
                    .claims(&name)
                    .annotation(keys::WITHIN[0], RACK),
            );
        }
        world.run_for("10s");
        let fits = racks.iter_mut().any(|rack| fits_somehow(&wishes, rack));
        let running = world.running("member");
        assert!(running == 0 || (fits && running == wishes.len()), "seed {seed}: {running} run");
        possible += usize::from(fits);
        missed.extend((fits && running == 0).then_some(seed));
    }
    println!("{possible} can be placed, and {} were not", missed.len());
    assert!(missed.len() * 100 <= possible, "of {possible}: {missed:?}");
}

#[test]
fn a_gang_waits_whole_while_some_of_its_claims_cannot_be_made() {
    let mut world = with_gpus("", &[4]);
    world.most_claims = 2;
    world.create_all(gang(pod("team").claims("x1"), 3));
    world.run_for("10m");
    assert_eq!((world.running("team"), world.allocated_devices().len()), (0, 0));
    world.most_claims = 3;
    world.settle();
    world.assert_running("team", 3);
}

#[test]
fn the_claim_for_extended_resources_is_never_larger_than_what_is_counted() {
    let mut world = with_gpus("", &[8]);
    let mut class = gpu_class();
    class["spec"]["extendedResourceName"] = json!("example.com/gpu");
    world.set_devices(class);
    let container =
        |name, count| json!({"name": name, "resources": {"requests": {"example.com/gpu": count}}});
    let containers = json!({"initContainers": [container("init", 3)], "containers": [container("a", 1), container("b", 1)]});
    world.create(pod("staged").spec(containers));
    world.settle();
    assert_eq!((world.running("staged"), world.devices_of("staged").len()), (1, 3));

    world.create(pod("sly").resource("example.com/gpu", "1"));
    let uid = world.pod("sly").pod.uid().clone();
    let mut claim =
        device_object("ResourceClaim", &format!("extended-resources-{uid}"), gpu_claim(4, &[]));
    claim["metadata"]["ownerReferences"] = json!([{"uid": uid, "controller": true}]);
    world.set_devices(claim);
    world.run_for("1m");
    assert!(world.waits("sly", WaitReason::Unschedulable).contains("asks for more than the pod"));
}

#[test]
fn the_one_rack_whose_devices_match_is_found_among_many() {
    let mut world = with_gpus("", &[]);
    world.audits = false;
    for at in 0..80 {
        world.add_node(node(&format!("n-{at}")).label(RACK, &format!("{at:02}")));
        world.set_devices(gpus(
            &format!("n-{at}"),
            2,
            "any",
            if at == 60 { "80Gi" } else { "24Gi" },
        ));
    }
    world.set_devices(claim_template("large", gpu_claim(1, &[LARGE])));
    world.create_all(gang(pod("team").claims("large").annotation(keys::WITHIN[0], RACK), 2));
    world.settle();
    assert_eq!(world.node_of("team-1"), Some("n-60"));
}
