//! The planner, against exhaustive search and on the cases that defeat a greedy pass.

use std::collections::{BTreeMap, HashSet};

use muster::engine::framework::Framework;
use muster::engine::nodes::{NodeId, Sitter};
use muster::model::{Pod, Text};
use serde_json::{Value, json};

use super::objects::{HOST, With, ZONE, apart, near, node, pod, spread};
use super::rig::{Rig, candidate, parse_pod};

fn group(app: &str, count: usize, cpu: u32, rules: Value) -> Vec<Pod> {
    (0..count).map(|at| parse_pod(&pod(&format!("{app}{at}"), app, cpu, rules.clone()))).collect()
}

/// Each member's node. The plan is then undone.
fn plan(rig: &mut Rig, gang: &[Pod]) -> Option<Vec<NodeId>> {
    let before = rig.framework.nodes().seat_count();
    let seats = rig.framework.plan(&gang.iter().map(candidate).collect::<Vec<_>>()).ok();
    let nodes =
        seats.map(|all| all.into_iter().map(|seat| rig.framework.vacate(seat).node).collect());
    assert_eq!(rig.framework.nodes().seat_count(), before);
    nodes
}

/// How many members go to each zone.
fn zones(nodes: &[Value], gang: &[Pod]) -> Option<Vec<(String, usize)>> {
    let mut rig = Rig::with(nodes);
    let mut counts = BTreeMap::new();
    for node in plan(&mut rig, gang)? {
        let zone = rig.framework.nodes().node(node).unwrap().labels.get(ZONE).unwrap();
        *counts.entry(zone.to_string()).or_default() += 1;
    }
    Some(counts.into_iter().collect())
}

fn nodes_in(zone: &str, count: usize, cpu: u32) -> Vec<Value> {
    (0..count).map(|at| node(&format!("{zone}{at}"), zone, cpu)).collect()
}

/// Whether the members can be seated one by one, in any order, each on a node that `may` allows.
fn exhaustive(
    framework: &mut Framework,
    gang: &[Pod],
    may: &dyn Fn(usize, NodeId) -> bool,
    placed: &mut Vec<Option<NodeId>>,
    seen: &mut HashSet<Vec<(Text, Option<NodeId>)>>,
) -> bool {
    // The members of one app are interchangeable.
    let app = |pod: &Pod| pod.occupant.labels.get("app").unwrap().clone();
    let mut arrangement: Vec<_> = gang.iter().map(app).zip(placed.iter().copied()).collect();
    arrangement.sort_unstable();
    if !seen.insert(arrangement) {
        return false;
    }
    let mut tried = HashSet::new();
    for (at, member) in gang.iter().enumerate() {
        if placed[at].is_some() {
            continue;
        }
        for node in framework.nodes().all().clone().iter() {
            let has_room = member.occupant.shape.requests.fits_in(&framework.nodes()[node].free);
            let is_new = has_room && may(at, node) && tried.insert((app(member), node));
            if !is_new || !framework.fits(&candidate(member), node) {
                continue;
            }
            let seat = framework.seat(node, &member.occupant, Sitter::Tentative);
            placed[at] = Some(node);
            let found = exhaustive(framework, gang, may, placed, seen);
            placed[at] = None;
            framework.vacate(seat);
            if found {
                return true;
            }
        }
    }
    placed.iter().all(Option::is_some)
}

fn random_rules(rng: &mut fastrand::Rng, own: &str, apps: &[&str]) -> Value {
    (0..rng.usize(..=2)).fold(json!({}), |rules, _| {
        let app = if rng.bool() { own } else { apps[rng.usize(..apps.len())] };
        let key = [HOST, ZONE, ZONE, "rack"][rng.usize(..4)];
        rules.with(match rng.u8(..8) {
            0 | 1 => near(app, key),
            2 | 3 => apart(app, key),
            4 | 5 => spread(app, key, "DoNotSchedule"),
            6 => json!({"nodeSelector": {"rack": "1"}}),
            _ => json!({"nodeSelector": {ZONE: "a"}}),
        })
    })
}

/// `MUSTER_GANG_CASES` sets how many gangs are tried.
#[test]
fn small_gangs_are_placed_wherever_exhaustive_search_places_them() {
    let cases = std::env::var("MUSTER_GANG_CASES").map_or(300, |cases| cases.parse().unwrap());
    let (mut possible, mut missed) = (0, Vec::new());
    for seed in 0..cases {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let apps = &["x", "y", "z"][..rng.usize(1..=3)];
        let mut objects = Vec::new();
        for name in (0..rng.usize(3..=6)).map(|at| format!("n{at}")) {
            let rack = json!({"metadata": {"labels": {"rack": rng.u8(..2).to_string()}}});
            objects.push(node(&name, ["a", "b", "c"][rng.usize(..3)], rng.u32(2..=8)).with(rack));
            if rng.u8(..4) == 0 {
                objects.push(pod(
                    &name,
                    apps[rng.usize(..apps.len())],
                    1,
                    json!({"nodeName": name}),
                ));
            }
        }
        let members = |app: &&str| {
            group(
                app,
                rng.usize(1..=(7 / apps.len()).max(3)),
                rng.u32(1..=4),
                random_rules(rng, app, apps),
            )
        };
        let gang: Vec<_> = apps.iter().flat_map(members).collect();

        let mut rig = Rig::with(&objects);
        let planned = plan(&mut rig, &gang);
        let may = |at: usize, node| planned.as_ref().is_none_or(|nodes| nodes[at] == node);
        let (placed, seen) = (&mut vec![None; gang.len()], &mut HashSet::new());
        let exists = exhaustive(&mut rig.framework, &gang, &may, placed, seen);
        assert!(exists || planned.is_none(), "seed {seed}: the plan breaks a rule");
        possible += usize::from(exists);
        missed.extend((exists && planned.is_none()).then_some(seed));
    }
    println!("of {cases} gangs, {possible} can be placed; missed: {missed:?}");
    assert!(possible * 4 > cases as usize, "too few gangs fit to tell");
    assert!(missed.len() * 100 <= possible, "missed the seeds {missed:?}");
}

#[test]
fn an_easy_driver_leaves_the_executor_its_only_node() {
    let nodes = [node("large", "a", 8), node("small", "b", 2)];
    let gang = [group("driver", 1, 1, json!({})), group("executor", 1, 8, json!({}))].concat();
    assert_eq!(zones(&nodes, &gang), Some(vec![("a".into(), 1), ("b".into(), 1)]));
}

#[test]
fn a_large_gang_with_zone_affinity_finds_the_one_zone_that_holds_it() {
    let nodes = [nodes_in("a", 20, 8), nodes_in("b", 24, 8), nodes_in("c", 51, 4)].concat();
    assert_eq!(zones(&nodes, &group("x", 100, 2, near("x", ZONE))), Some(vec![("c".into(), 100)]));
    assert_eq!(zones(&nodes, &group("x", 103, 2, near("x", ZONE))), None);

    let following = [group("driver", 1, 1, json!({})), group("x", 100, 2, near("driver", ZONE))];
    assert_eq!(zones(&nodes, &following.concat()), Some(vec![("c".into(), 101)]));
}

#[test]
fn a_large_mixed_gang_is_packed_when_spreading_it_leaves_only_slivers() {
    let gang = [group("x", 40, 3, json!({})), group("y", 60, 2, json!({}))].concat();
    assert_eq!(zones(&nodes_in("a", 40, 6), &gang), Some(vec![("a".into(), 100)]));
}

#[test]
fn members_count_against_each_other() {
    let nodes = [nodes_in("a", 30, 8), nodes_in("b", 20, 8)].concat();
    let rules = apart("x", HOST).with(spread("x", ZONE, "DoNotSchedule"));
    let most = zones(&nodes, &group("x", 41, 1, rules.clone()));
    assert_eq!(most, Some(vec![("a".into(), 21), ("b".into(), 20)]));
    assert_eq!(zones(&nodes, &group("x", 42, 1, rules)), None);
}

#[test]
fn a_shortfall_blames_the_member_that_lacks_room_not_those_that_follow_it() {
    let gang = [group("x", 3, 1, near("driver", ZONE)), group("driver", 1, 9, json!({}))].concat();
    let members: Vec<_> = gang.iter().map(candidate).collect();
    let shortfall = Rig::with(&nodes_in("a", 2, 8)).framework.plan(&members).unwrap_err();
    assert_eq!((shortfall.stuck, shortfall.placed.len()), (3, 0));
}
