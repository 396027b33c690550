//! User and group limits.

use super::*;

fn binding(queues: &Queues, path: &str, who: &str) -> Vec<String> {
    let limits = leaf(queues, path).limits_for(&user(who));
    let show = |limit: &crate::config::Limit| match limit.max_applications {
        Some(count) => format!("{}: {count} applications", limit.holder),
        None => format!("{}: {}", limit.holder, limit.max),
    };
    limits.iter().map(show).collect()
}

#[test]
fn each_listed_user_gets_the_whole_limit_and_others_none() {
    let queues =
        queues("queues: [{name: a, limits: [{users: [ann, bo, ann], maxapplications: 10}]}]");
    assert_eq!(binding(&queues, "root.a", "ann"), ["user ann: 10 applications"]);
    assert_eq!(binding(&queues, "root.a", "bo"), ["user bo: 10 applications"]);
    assert!(binding(&queues, "root.a", "cy").is_empty());
    assert!(binding(&queues, "root", "ann").is_empty());
}

#[test]
fn names_beat_wildcards_in_any_order_and_users_are_bound_as_group_members_too() {
    let mut entries = [
        "{users: [ann], maxresources: {vcore: 5}}",
        "{groups: [dev, qa], maxresources: {vcore: 10}}",
        "{users: ['*'], maxresources: {vcore: 1}}",
        "{groups: '*', maxresources: {vcore: 7}}",
    ];
    for _ in 0..2 {
        let queues = queues(&format!("queues: [{{name: a, limits: [{}]}}]", entries.join(", ")));
        let of = |who| binding(&queues, "root.a", who);
        assert_eq!(of("ann qa"), ["user ann: 5 cpu", "group qa: 10 cpu"]);
        assert_eq!(of("bo * qa dev"), ["user bo: 1 cpu", "group dev: 10 cpu"]);
        assert_eq!(of("cy sales"), ["user cy: 1 cpu", "group *: 7 cpu"]);
        assert_eq!(of("nobody"), ["user nobody: 1 cpu", "group *: 7 cpu"]);
        entries.reverse();
    }
}

#[test]
fn the_partitions_limits_are_the_roots() {
    let limit = |count| format!("limits: [{{users: [ann], maxapplications: {count}}}]");
    let both = |count| format!("{}\nqueues: [{{name: root, {}}}]", limit(3), limit(count));
    for body in [format!("{}\nqueues: [{{name: a}}]", limit(3)), both(3)] {
        assert_eq!(binding(&queues(&body), "root", "ann"), ["user ann: 3 applications"]);
    }
    assert_says(&refusal(&both(4)), &["line 3", "differ from root's"]);
}

#[test]
fn a_limit_that_a_tighter_one_overrules_loads_with_a_warning() {
    let config = load(
        "
        queues:
          - name: a
            submitacl: '*'
            resources: {max: {vcore: 4}}
            limits: [{users: ['*'], maxapplications: 2}]
            queues:
              - {name: b, limits: [{users: [ann], maxapplications: 9}]}
              - {name: c, limits: [{groups: [dev], maxresources: {vcore: 5}}]}
              - {name: d, limits: [{users: [ann], maxapplications: 2}]}",
    );
    assert_eq!(config.warnings.len(), 2);
    assert_says(&config.warnings[0], &["line 9, queue root.a.b", "user ann", "root.a allows"]);
    assert_says(&config.warnings[1], &["queue root.a.c", "group dev"]);
}

#[test]
fn a_limit_that_binds_nobody_or_nothing_is_refused() {
    for (limits, says) in [
        ("{maxapplications: 1}", "needs users or groups"),
        ("{users: [ann]}", "above zero"),
        ("{users: [ann], maxapplications: 0, maxresources: {vcore: 0}}", "above zero"),
        ("{groups: ['*'], maxapplications: 1}", "shared by everyone"),
        ("{users: 'ann,bo', maxapplications: 1}", "as a list"),
        ("{users: ['dev-*'], maxapplications: 1}", "only on its own"),
        ("{limit: {users: [ann], maxapplications: 1}}", "level with it"),
        ("{users: [ann], maxapplications: 1}, {users: [ann], maxapplications: 2}", "two limits"),
    ] {
        let message = refusal(&format!("queues: [{{name: a, limits: [{limits}]}}]"));
        assert_says(&message, &["queue root.a", says]);
    }
}

#[test]
fn a_group_resolver_is_refused_only_where_a_restriction_depends_on_it() {
    let with = |rest| format!("usergroupresolver: {{type: ldap}}\n{rest}");
    let config = load(&with("queues: [{name: a, submitacl: ' dev'}]"));
    assert_says(&config.warnings[0], &["\"ldap\" is not used"]);
    for restriction in [
        "queues: [{name: a, limits: [{groups: [dev], maxapplications: 1}]}]",
        "queues: []\nplacementrules: [{name: user, filter: {type: deny, groups: [guests]}}]",
    ] {
        assert_says(&refusal(&with(restriction)), &["line 3", "could miss users"]);
    }
}
