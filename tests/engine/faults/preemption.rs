//! Work is ended only to some purpose, and no gang keeps room that it cannot use.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use fastrand::Rng;
use muster::engine::Action;
use muster::model::{PodRef, Time};
use muster::sandbox::pretend::script;

use super::{
    FOREIGN, LEAVES, any_name, any_node, drain, for_each_seed, random_cluster, random_queues,
    submit_at_random, under_faults,
};
use crate::world::*;

/// No victim takes longer than 2 s to stop.
const STARTS_WITHIN: Duration = Duration::from_secs(10);

#[derive(Debug)]
struct Preemption {
    at: Time,
    by: Vec<PodRef>,
    victims: Vec<PodRef>,
}

/// Those who preempt are told so just before their victims are evicted.
fn preemptions(world: &World) -> Vec<Preemption> {
    let (mut all, mut told) = (Vec::<Preemption>::new(), Vec::<(Time, PodRef)>::new());
    for (at, action) in world.actions.iter().flatten() {
        match action {
            Action::SetUnscheduled(pod, it) if it.message.contains("preempted pods") => {
                told.retain(|(when, other)| when == at && application(other) == application(pod));
                told.push((*at, pod.clone()));
            }
            Action::Preempt { pod, message, .. } if message.starts_with("preempted") => {
                let by = told.drain(..).filter(|(when, _)| when == at).map(|(_, pod)| pod);
                let by: Vec<_> = by.collect();
                if !by.is_empty() {
                    all.push(Preemption { at: *at, by, victims: Vec::new() });
                }
                let latest = all.last_mut().filter(|it| it.at == *at);
                latest.unwrap_or_else(|| panic!("{pod} goes for nobody")).victims.push(pod.clone());
            }
            _ => {}
        }
    }
    all
}

/// The name under which it was submitted, however often its pods have been made again.
fn application(pod: &PodRef) -> &str {
    pod.name.split(['-', '+']).next().unwrap()
}

fn assert_nobody_preempts_twice(preemptions: &[Preemption]) {
    let mut seen = HashSet::new();
    for pod in preemptions.iter().flat_map(|it| &it.by) {
        assert!(seen.insert(pod), "{pod} preempts twice in {preemptions:#?}");
    }
}

/// Some leaves also preempt lower priorities of their own.
fn contested_cluster(seed: u64) -> (World, Rng) {
    let (mut world, mut random) = random_cluster(seed);
    let file = random_queues(&mut random);
    let leaves = file.split("preemption.delay").map(String::from).reduce(|file, rest| {
        let is_on = random.bool();
        format!("{file}muster.dev/preempt-lower-priority: '{is_on}', preemption.delay{rest}")
    });
    world.configure(&leaves.unwrap());
    world.faults.delay = random.u64(..50);
    world.actions = Some(Vec::new());
    (world, random)
}

/// What the pods of one application have in common. Users vary, since each may run only two.
fn common(random: &mut Rng) -> impl Fn(PodBuilder) -> PodBuilder + use<> {
    let (queue, priority) = (random.choice(LEAVES).unwrap(), random.i32(0..3));
    let user = format!(r#"{{"user": "u{}"}}"#, random.u8(..6));
    let (cpu, stop) = (random.choice(["1", "2"]).unwrap(), format!("{}s", random.u8(..3)));
    move |pod| {
        let pod = with_priority(pod, priority).queue(queue).cpu(cpu);
        pod.annotation(keys::USER_INFO, &user).annotation(script::STOP_TAKES, &stop)
    }
}

/// It runs for many preemption delays.
fn submit_long_work(world: &mut World, random: &mut Rng, name: &str) {
    let (common, size) = (common(random), random.usize(1..5));
    let span = format!("{}s", random.u8(30..150));
    let member = common(pod(name)).run_for(&span);
    match random.u8(..4) {
        // A pod that is made again has another name, so only an id or an owner says whose it is.
        0 => world.create(member.cpu("4").app(name)),
        1 => world.create_all(pods(member.app(name), size)),
        2 => world.create_all(gang(member, size)),
        _ => world.submit(spark(name, size).pods(common).run_for(&span)),
    }
}

/// Only the last member is at fault, and it comes while its gang is being reserved.
fn submit_flawed_gang(world: &mut World, random: &mut Rng, name: &str) {
    let kind = random.choice(["unsupported", "oversized", "unbindable", "unbindable"]).unwrap();
    let member = common(random)(made_by_job(pod(&format!("{kind}{name}")))).run_for("10s");
    let mut members = gang(with_priority(member, 3), random.usize(1..4));
    let last = members.pop().unwrap();
    world.create_all(members);
    world.run(Duration::from_millis(random.u64(..1000)));
    world.create(match kind {
        "unsupported" => unsupported(last),
        "oversized" => last.cpu("17"),
        _ => last.renamed(&format!("{}-refused", last.name())),
    });
}

#[test]
fn flawed_gangs_stop_nobody_and_nobody_preempts_twice_for_one_cause() {
    for_each_seed(10, |seed| {
        let (mut world, mut random) = contested_cluster(seed);
        world.refuses = |action| {
            matches!(action, Action::Bind(it) if it.pod.name.ends_with("refused")).then_some(403)
        };
        for index in 0..24 {
            let name = format!("app{index}");
            match random.u8(..4) {
                0 => submit_flawed_gang(&mut world, &mut random, &name),
                1 => submit_at_random(&mut world, &mut random, &name, false),
                _ => submit_long_work(&mut world, &mut random, &name),
            }
            world.run(Duration::from_millis(random.u64(..3000)));
        }
        let is_done = |world: &World| world.named("app").all(|it| it.pod.status.has_ended());
        world.run_until("3h", is_done);
        let left = world.named("app").filter(|it| !it.pod.status.has_ended());
        let left: Vec<_> = left.map(|it| (&it.pod.name, &it.pod.status.unscheduled)).collect();
        assert!(left.is_empty(), "sound work is left: {left:#?}");
        assert_nobody_preempts_twice(&preemptions(&world));
        for member in world.named("unsupported").chain(world.named("oversized")) {
            world.waits(&member.pod.name, WaitReason::Rejected);
        }
        let flawed = world.named("").filter(|it| !it.pod.status.has_ended());
        let flawed: Vec<_> = flawed.map(|it| it.pod.name.clone()).collect();
        flawed.iter().for_each(|name| world.delete(name));
        drain(world);
    });
}

fn check_evictions(seed: u64) {
    let (mut world, mut random) = contested_cluster(seed);
    for index in 0..24 {
        submit_long_work(&mut world, &mut random, &format!("app{index}"));
        world.run(Duration::from_millis(random.u64(..6000)));
    }
    world.run_for("2h");
    let (preemptions, actions) = (preemptions(&world), world.actions.as_ref().unwrap());
    assert_nobody_preempts_twice(&preemptions);
    let mut winners = HashMap::new();
    for it in &preemptions {
        let preemptor = application(&it.by[0]);
        for victim in it.victims.iter().map(application) {
            let earlier = winners.get(&(victim, preemptor));
            assert!(earlier.is_none(), "{it:#?} undoes {earlier:#?}");
            winners.insert((preemptor, victim), it);
        }
        // An executor's driver may be preempted or finish meanwhile.
        let is_soon = |at: Time| it.at <= at && at <= it.at + STARTS_WITHIN;
        let soon = || actions.iter().filter(|(at, _)| is_soon(*at)).map(|(_, action)| action);
        let is_driver = |name: &str| name.starts_with(&format!("{preemptor}-driver"));
        let has_ended = soon()
            .any(|it| matches!(it, Action::Preempt { pod, .. } if is_driver(&pod.name)))
            || world
                .named("")
                .any(|it| is_driver(&it.pod.name) && it.ended_at.is_some_and(is_soon));
        let is_bound =
            |pod: &PodRef| soon().any(|it| matches!(it, Action::Bind(it) if it.pod == *pod));
        assert!(it.by.iter().all(is_bound) || has_ended, "nothing came of {it:#?}");
    }
    drain(world);
}

#[test]
fn every_eviction_leads_to_a_start_and_no_two_applications_preempt_each_other_in_turn() {
    for_each_seed(8, check_evictions);
}

/// With this seed, the first in line has lent its quota when room comes free for it.
#[test]
fn a_lender_does_not_make_up_its_quota_from_a_preemptors() {
    check_evictions(4114);
}

#[test]
fn hard_gangs_finish_or_fail_though_no_driver_makes_do() {
    for_each_seed(5, |seed| {
        let (mut world, mut random) = contested_cluster(seed);
        under_faults(&mut world, &mut random, 50, |world, random, name| {
            let executors = world.named("").filter(|it| it.pod.name.contains("exec"));
            match (random.u8(..8), any_name(random, executors)) {
                (0, _) if world.nodes.len() > 2 => world.remove_node(&any_node(world, random)),
                (1, Some(executor)) => world.finish(&executor, 1),
                _ => {}
            }
            let application = spark(name, random.usize(1..5)).pods(common(random));
            let span = format!("{}s", random.u8(5..60));
            world.submit(application.driver(|it| styled(it, "Hard")).run_for(&span));
        });
        world.run_for("5m");
        world.delete(FOREIGN);
        drain(world);
    });
}
