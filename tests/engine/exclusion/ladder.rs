//! The four steps, and what keeps good nodes off them.

use std::time::Duration;

use muster::model::keys;

use super::site::*;

const MINUTE: Duration = Duration::from_mins(1);

#[test]
fn one_failure_makes_the_application_prefer_other_nodes() {
    let mut site = Site::new(3);
    site.run("a/app", BAD, 1);
    assert!(!site.offers_bad("a/app"));
    assert!(site.allows_bad("a/app"));
    assert!(site.offers_bad("a/other"));
    assert_eq!(site.node_patches, 0);
    site.run("a/app", BAD, 0);
    assert!(site.offers_bad("a/app"));
}

#[test]
fn two_in_a_row_make_the_namespace_prefer_other_nodes_for_a_minute() {
    let mut site = Site::new(3);
    for (app, code) in [("a/one", 1), ("a/two", 0), ("a/three", 1)] {
        site.run(app, BAD, code);
    }
    assert!(site.offers_bad("a/other"));
    site.run("a/four", BAD, 1);
    assert!(!site.offers_bad("a/other"));
    assert!(site.allows_bad("a/other") && site.offers_bad("b/other"));
    site.wait(MINUTE);
    assert!(site.offers_bad("a/other"));
}

#[test]
fn two_failures_with_no_success_between_exclude_the_node_for_the_application_for_an_hour() {
    let mut site = Site::new(3);
    [1, 0, 1].into_iter().for_each(|code| site.run("a/app", BAD, code));
    assert!(site.allows_bad("a/app"));
    site.run("a/app", BAD, 1);
    assert_eq!(site.scopes(BAD), ["application a/app"]);
    assert!(!site.is_labelled(BAD));
    site.wait(59 * MINUTE);
    assert!(!site.allows_bad("a/app") && site.offers_bad("a/other"));
    site.wait(MINUTE);
    assert!(site.offers_bad("a/app"));
    assert!(site.nodes[BAD].annotations.is_empty());
}

#[test]
fn four_vouched_failures_in_eight_exclude_the_node_for_the_namespace() {
    for (successes, excluded) in [(4, true), (5, false)] {
        let mut site = Site::new(3);
        site.testify("a", BAD, 1);
        (0..successes).for_each(|_| site.run("a/fine", BAD, 0));
        site.testify("a", BAD, 2);
        assert!(!site.is_labelled(BAD));
        site.testify("a", BAD, 1);
        assert_eq!(site.is_labelled(BAD), excluded);
        assert_eq!(site.allows_bad("a/new"), !excluded);
        assert!(site.offers_bad("b/new"));
    }
}

#[test]
fn one_application_or_old_evidence_is_not_enough() {
    let mut site = Site::new(3);
    (0..8).for_each(|_| site.run("a/app", BAD, 1));
    site.run("a/app", GOOD, 0);
    site.testify("b", "n2", 3);
    site.wait(61 * MINUTE);
    site.testify("b", "n2", 1);
    assert_eq!(site.labelled, 0);
}

/// Whether four failures on the bad node, of two applications, exclude it given `good_news`.
fn is_vouched_for_by(good_news: impl Fn(&mut Site, &str)) -> [bool; 2] {
    [true, false].map(|comes_first| {
        let mut site = Site::new(3);
        for app in ["a/one", "a/two"] {
            comes_first.then(|| good_news(&mut site, app));
            (0..2).for_each(|_| site.run(app, BAD, 1));
            (!comes_first).then(|| good_news(&mut site, app));
        }
        site.is_labelled(BAD)
    })
}

#[test]
fn only_a_like_pod_that_does_well_elsewhere_vouches() {
    let runs = |like: fn(PodBuilder) -> PodBuilder, span| {
        is_vouched_for_by(|site, app| {
            site.start_on(GOOD, like(member(app)));
            site.wait(span);
        })
    };
    assert_eq!(is_vouched_for_by(|site, app| site.run(app, GOOD, 0)), [true; 2]);
    assert_eq!(runs(|pod| pod, MINUTE), [true; 2]);
    assert_eq!(runs(|pod| pod, MINUTE / 3), [false; 2]);
    assert_eq!(runs(|pod| pod.cpu("2"), MINUTE), [false; 2]);
    assert_eq!(runs(|pod| pod.app("another"), MINUTE), [false; 2]);
    assert_eq!(runs(|pod| pod.label(keys::SPARK_ROLE, "driver").gang("off"), MINUTE), [false; 2]);
    assert_eq!(is_vouched_for_by(|site, app| site.run(app, BAD, 0)), [false; 2]);
}

#[test]
fn applications_that_fail_everywhere_after_a_good_start_exclude_nothing_for_others() {
    let mut site = Site::new(10);
    let nodes: Vec<_> = site.nodes.keys().cloned().collect();
    for _ in 0..4 {
        let places = ["a/one", "a/two"].map(|app| nodes.iter().map(move |node| (app, node)));
        let pods: Vec<_> =
            places.into_iter().flatten().map(|(app, it)| site.start_on(it, member(app))).collect();
        site.wait(5 * MINUTE);
        pods.iter().for_each(|pod| site.report(pod, exited(1)));
    }
    assert_eq!(site.counters().failures, 80);
    assert_eq!(site.counters().vouched_failures, 0);
}

#[test]
fn recovery_from_an_outage_blames_no_node() {
    let mut site = Site::new(10);
    let nodes: Vec<_> = site.nodes.keys().cloned().collect();
    for code in [0, 1, 1, 1, 0] {
        for node in &nodes {
            ["a/one", "a/two", "b/one", "b/two"].iter().for_each(|app| site.run(app, node, code));
        }
        site.wait(MINUTE);
        assert_eq!(site.labelled, 0);
    }
}

#[test]
fn two_namespaces_exclude_the_node_for_everyone() {
    for (worked_before, each) in [(true, 4), (false, 3)] {
        let mut site = Site::new(3);
        for app in ["a/fine", "b/fine"].iter().filter(|_| worked_before) {
            site.run(app, BAD, 0);
        }
        site.testify("a", BAD, each);
        site.testify("b", BAD, each - 1);
        assert!(site.offers_bad("c/new"));
        site.testify("b", BAD, 1);
        assert_eq!(site.scopes(BAD), ["everyone"]);
        assert!(!site.allows_bad("c/new"));
    }
}

#[test]
fn many_namespaces_with_one_failure_each_do_too() {
    let mut site = Site::new(3);
    ["a", "b", "c", "d"].iter().for_each(|namespace| site.testify(namespace, BAD, 1));
    assert!(!site.is_labelled(BAD));
    site.testify("e", BAD, 1);
    assert_eq!(site.scopes(BAD), ["everyone"]);
}

#[test]
fn one_namespace_cannot_take_a_node_from_another_even_with_its_bad_luck() {
    let mut site = Site::new(3);
    site.run("victim/fine", BAD, 0);
    for _ in 0..3 {
        site.testify("rogue", BAD, 20);
        site.testify("victim", BAD, 1);
    }
    assert_eq!(site.scopes(BAD), ["namespace rogue"]);
    assert!(site.allows_bad("victim/new") && site.offers_bad("third/new"));
}

#[test]
fn one_namespace_cannot_use_up_the_cap() {
    let mut site = Site::new(20);
    ["n2", "n3", "n4"].iter().for_each(|node| site.testify("rogue", node, 30));
    assert_eq!(site.labelled, 2);
    site.testify("a", BAD, 4);
    ["n2", "n3", "n4"].iter().for_each(|node| site.testify("rogue", node, 30));
    assert_eq!(site.scopes(BAD), ["namespace a"]);
    assert_eq!(site.labelled, 2);
}

#[test]
fn the_cap_keeps_the_worst_and_never_takes_the_last_node() {
    let mut site = Site::new(10);
    for _ in 0..4 {
        site.run("a/fine", "n2", 0);
        site.testify("a", "n2", 1);
    }
    assert!(site.is_labelled("n2"));
    site.testify("a", BAD, 4);
    assert!(site.is_labelled(BAD) && !site.is_labelled("n2"));
    site.testify("a", "n3", 4);
    assert!(site.is_labelled(BAD) && site.labelled == 1);
    (1..10).for_each(|index| site.remove_node(&format!("n{index}")));
    assert_eq!(site.labelled, 0);
}

#[test]
fn placeholders_that_cannot_start_count_and_move() {
    let mut site = Site::new(2);
    site.remove_node(GOOD);
    let lead = site.add(leader_of_two_workers("a/app"));
    site.report(&lead, running());
    site.add_node(GOOD);
    let placeholders = |site: &Site| -> Vec<_> {
        let pods = site.pods.values().filter(|pod| pod.is_placeholder());
        pods.map(|pod| pod.node.clone().unwrap()).collect()
    };
    assert_eq!(placeholders(&site), [BAD, BAD]);
    site.wait(10 * MINUTE);
    assert_eq!(placeholders(&site), [GOOD, GOOD]);
    assert_eq!(site.node_of(&lead), Some(BAD));
}

#[test]
fn a_node_that_fails_a_backlog_faster_than_it_is_vouched_for_is_still_excluded() {
    let mut site = Site::new(3);
    let apps: Vec<_> = (0..100).map(|index| format!("a/job-{index}")).collect();
    apps.iter().for_each(|app| site.run(app, BAD, 1));
    apps[..4].iter().for_each(|app| site.run(app, GOOD, 0));
    assert_eq!(site.scopes(BAD), ["namespace a"]);
}

#[test]
fn a_pod_that_waits_for_want_of_an_excluded_node_holds_up_nobody_else() {
    let mut site = Site::new(2);
    site.testify("a", BAD, 4);
    (0..2).for_each(|_| site.run("b/struck", BAD, 1));
    site.start_on(GOOD, member("c/filler").cpu("16"));
    let pods = ["a/app", "b/struck", "b/other", "c/app"].map(|app| site.add(member(app)));
    assert_eq!(pods.each_ref().map(|pod| site.node_of(pod)), [None, None, Some(BAD), Some(BAD)]);
}
