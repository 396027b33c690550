//! How exclusions end, give way and survive.

use std::time::Duration;

use muster::engine::health::{EXCLUSIONS, Exclusion, MANUAL_EXCLUSION, READMIT, Scope, Stored};
use muster::model::{Text, keys};

use super::site::*;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const HOUR: Duration = Duration::from_hours(1);

fn excluded_for(namespaces: &[&str]) -> Site {
    let mut site = Site::new(2);
    namespaces.iter().for_each(|namespace| site.testify(namespace, BAD, 4));
    assert!(site.is_labelled(BAD));
    site
}

fn tied(site: &mut Site, app: &str) -> Text {
    site.add(member(app).node_selector(HOSTNAME, BAD))
}

fn hours_left(site: &Site) -> u64 {
    site.stored(BAD).last().unwrap().until.since(site.now).as_secs() / 3600
}

fn reasons(site: &mut Site) -> Vec<&'static str> {
    site.notices.drain(..).map(|notice| notice.reason).filter(|it| it.starts_with("Node")).collect()
}

#[test]
fn a_node_returns_on_trial_two_pods_at_a_time() {
    let mut site = excluded_for(&["a"]);
    site.wait(HOUR);
    assert!(!site.is_labelled(BAD));
    let pods = ["a/1", "a/2", "a/3", "a/4", "a/5", "a/6"].map(|app| tied(&mut site, app));
    let bound = |site: &Site| pods.iter().filter(|pod| site.node_of(pod).is_some()).count();
    assert_eq!(bound(&site), 2);
    assert!(site.allows_bad("b/app"));
    site.report(&pods[0], exited(0));
    assert_eq!(bound(&site), 3);
    pods[1..3].iter().for_each(|pod| site.report(pod, running()));
    site.wait(MINUTE);
    assert_eq!(bound(&site), 6);
    assert_eq!(reasons(&mut site), ["NodeExcluded", "NodeOnTrial", "NodeReadmitted"]);
    assert!(site.nodes[BAD].annotations.is_empty());
    site.testify("a", BAD, 1);
    assert!(!site.is_labelled(BAD), "the old evidence is spent");
}

#[test]
fn each_failed_trial_doubles_the_exclusion_up_to_a_day_across_restarts() {
    let mut site = excluded_for(&["a"]);
    for hours in [2, 4, 8, 16, 24, 24] {
        site.wait(hours_left(&site) as u32 * HOUR);
        site.restart();
        site.testify("a", BAD, 1);
        assert_eq!((site.is_labelled(BAD), hours_left(&site)), (true, hours));
    }
}

#[test]
fn it_takes_two_namespaces_to_fail_a_trial_for_everyone() {
    let mut site = excluded_for(&["a", "b"]);
    site.wait(HOUR);
    site.testify("a", BAD, 5);
    assert_eq!(site.scopes(BAD), ["namespace a"]);
    site.testify("c", BAD, 1);
    assert_eq!((site.scopes(BAD), hours_left(&site)), (vec!["everyone".into()], 2));
}

#[test]
fn a_gang_that_needs_the_whole_node_on_trial_gets_it_after_two_minutes() {
    let mut site = excluded_for(&["a"]);
    site.wait(HOUR);
    let gang = [(); 4].map(|()| site.add(member("a/gang").cpu("4").gang("8")));
    (0..4).for_each(|_| drop(site.add(member("a/gang").cpu("4").gang("8"))));
    assert_eq!(site.node_of(&gang[0]), None);
    site.wait(2 * MINUTE);
    assert!(site.node_of(&gang[0]).is_some());
}

#[test]
fn a_pod_that_can_go_nowhere_else_escapes_after_two_minutes() {
    let mut site = excluded_for(&["a", "b"]);
    site.edit_node(GOOD, |node| node.allocatable.set(&muster::model::Resource::Cpu, 2000));
    site.start_on(GOOD, member("c/filler").cpu("2"));
    let selects = tied(&mut site, "c/selects");
    let large = site.add(member("d/large").cpu("8"));
    let crowded_out = site.add(member("e/small"));
    site.wait(2 * MINUTE - SECOND);
    assert_eq!([&selects, &large].map(|pod| site.node_of(pod)), [None; 2]);
    site.wait(SECOND);
    assert_eq!([&selects, &large].map(|pod| site.node_of(pod)), [Some(BAD); 2]);
    site.wait(30 * MINUTE);
    assert_eq!(site.node_of(&crowded_out), None);
}

#[test]
fn a_pod_that_only_step_two_keeps_waiting_escapes_too() {
    let mut site = Site::new(2);
    site.start_on(GOOD, member("b/filler").cpu("16"));
    (0..2).for_each(|_| site.run("a/app", BAD, 1));
    let pod = site.add(member("a/app"));
    site.wait(2 * MINUTE - SECOND);
    let why = site.pods[&pod].status.unscheduled.as_ref().unwrap();
    assert!(why.message.contains("1 had been excluded for failing this application's"), "{why:?}");
    site.wait(SECOND);
    assert_eq!(site.node_of(&pod), Some(BAD));
}

#[test]
fn every_scope_survives_a_restart_without_a_write_and_ends_on_time() {
    let mut site = excluded_for(&["a"]);
    (0..2).for_each(|_| site.run("b/app", BAD, 1));
    site.wait(30 * MINUTE);
    let patches = site.node_patches;
    site.restart();
    assert_eq!(site.node_patches, patches);
    assert!(!site.allows_bad("a/new") && !site.allows_bad("b/app") && site.allows_bad("b/new"));
    site.wait(30 * MINUTE);
    assert!(site.allows_bad("a/new") && site.allows_bad("b/app"));

    let mut site = excluded_for(&["a"]);
    site.restart();
    site.testify("b", BAD, 4);
    site.restart();
    assert!(!site.allows_bad("c/new"));
}

#[test]
fn a_new_node_under_an_old_name_starts_clean() {
    let mut site = excluded_for(&["a", "b"]);
    (0..2).for_each(|_| site.run("c/app", BAD, 1));
    let leftovers = [(); 2].map(|()| site.start_on(BAD, member("d/app")));
    site.edit_node(BAD, |node| node.uid = "another".into());
    leftovers.iter().for_each(|pod| site.report(pod, exited(1)));
    assert!(site.nodes[BAD].annotations.is_empty() && !site.is_labelled(BAD));
    assert!(["a/new", "c/app", "d/app"].iter().all(|app| site.offers_bad(app)));
}

#[test]
fn lost_patches_and_edits_by_hand_are_made_good() {
    let mut site = Site::new(2);
    site.drops_node_patches = true;
    site.testify("a", BAD, 4);
    site.wait(MINUTE);
    assert_eq!((site.node_patches, site.labelled), (3, 0));
    site.drops_node_patches = false;
    site.wait(MINUTE);
    let marked = site.nodes[BAD].clone();
    site.edit_node(BAD, |node| {
        node.labels = merged(&node.labels, &[(keys::EXCLUDED.into(), None)])
    });
    site.annotate(BAD, EXCLUSIONS, "{");
    assert!(site.is_labelled(BAD));
    assert_eq!(site.nodes[BAD], marked);
}

#[test]
fn a_manual_exclusion_is_outside_the_cap_and_readmission_forgets_everything() {
    let mut site = Site::new(3);
    site.testify("a", "n2", 4);
    let exclusion = Exclusion::new(Scope::Everyone, site.now, site.now + HOUR, "r".into(), vec![]);
    let stored = Stored { node_uid: site.nodes[BAD].uid.clone(), exclusions: vec![exclusion] };
    site.annotate(BAD, MANUAL_EXCLUSION, &stored.to_annotation());
    site.restart();
    assert!(site.labelled == 2 && !site.allows_bad("c/app"));
    site.wait(HOUR);
    assert!(site.nodes[BAD].annotations.is_empty() && site.offers_bad("c/app"));

    site.annotate(BAD, MANUAL_EXCLUSION, "2h");
    assert_eq!(site.notices.last().unwrap().reason, "InvalidExclusion");

    let mut site = excluded_for(&["a", "b"]);
    (0..2).for_each(|_| site.run("c/app", BAD, 1));
    let waiting = tied(&mut site, "c/app");
    site.annotate(BAD, READMIT, "now");
    assert_eq!(site.node_of(&waiting), Some(BAD));
    assert!(site.nodes[BAD].annotations.is_empty() && site.offers_bad("a/new"));
}

#[test]
fn settings_apply_at_once() {
    let mut site = excluded_for(&["a", "b"]);
    site.configure("taint: true");
    assert_eq!(site.nodes[BAD].taints.len(), 1);
    let pod = tied(&mut site, "c/app");
    site.configure("taint: true, escapeAfter: 0s");
    assert_eq!(site.node_of(&pod), Some(BAD));

    site.configure("enabled: false");
    site.testify("a", BAD, 8);
    assert!(site.nodes[BAD].taints.is_empty() && site.labelled == 0 && site.offers_bad("a/new"));
    site.configure("failures: 2");
    site.testify("a", BAD, 2);
    assert!(site.is_labelled(BAD));
}

#[test]
fn a_standby_writes_nothing_and_takes_over_with_the_leaders_exclusions_and_its_own_evidence() {
    let mut site = excluded_for(&["a"]);
    let leaders = site.nodes[BAD].annotations.get(EXCLUSIONS).unwrap().clone();
    site.annotate(BAD, READMIT, "now");
    site.stand_by();
    let patches = site.node_patches;
    site.annotate(BAD, EXCLUSIONS, &leaders);
    site.testify("b", BAD, 3);
    assert_eq!(site.node_patches, patches);
    site.lead();
    assert!(site.is_labelled(BAD) && !site.allows_bad("a/new"));
    site.testify("b", BAD, 1);
    assert_eq!(site.scopes(BAD), ["everyone"]);
}

#[test]
fn a_gang_that_escapes_to_an_excluded_node_keeps_its_slots_there() {
    let mut site = excluded_for(&["a"]);
    site.edit_node(GOOD, |node| node.cordoned = true);
    let lead = site.add(leader_of_two_workers("a/app"));
    site.wait(2 * MINUTE);
    assert_eq!(site.node_of(&lead), Some(BAD));
    site.report(&lead, running());
    let worker = || member("a/app").annotation(keys::TASK_GROUP_NAME, "workers");
    let workers = [(); 2].map(|()| site.add(worker()));
    assert_eq!(workers.each_ref().map(|pod| site.node_of(pod)), [Some(BAD); 2]);
}
