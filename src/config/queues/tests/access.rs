//! Access control lists.

use super::*;

#[test]
fn an_acl_lists_users_then_groups() {
    let people = ["ann", "bo dev", "cy qa"];
    for (acl, admitted) in [
        ("", [false, false, false]),
        (" ", [false, false, false]),
        ("*", [true, true, true]),
        (" *", [true, true, true]),
        ("ann", [true, false, false]),
        ("dev", [false, false, false]),
        ("ann,cy ", [true, false, true]),
        ("ann dev", [true, true, false]),
        (" dev,qa", [false, true, true]),
        (" ann", [false, false, false]),
        ("ANN", [false, false, false]),
        ("ann,*", [true, false, false]),
    ] {
        for key in ["submitacl", "adminacl"] {
            let queues = queues(&format!("queues: [{{name: a, {key}: '{acl}'}}]"));
            let outcome = people.map(|who| by(who).asking("a").try_in(&queues).is_ok());
            assert_eq!(outcome, admitted, "{key}: {acl:?}");
        }
    }
}

#[test]
fn access_comes_from_any_ancestor_and_never_from_a_sibling() {
    let queues = queues(
        "
        queues:
          - name: root
            adminacl: ' ops'
            queues:
              - name: tenants
                queues: [{name: red, submitacl: ' red'}, {name: blue, submitacl: ' blue'}]",
    );
    for (who, red, blue) in [
        ("ann red", true, false),
        ("bo blue", false, true),
        ("eve", false, false),
        ("al ops", true, true),
    ] {
        let admitted = |queue| by(who).asking(queue).try_in(&queues).is_ok();
        assert_eq!(
            (admitted("root.tenants.red"), admitted("root.tenants.blue")),
            (red, blue),
            "{who}"
        );
    }
}

#[test]
fn kubernetes_names_can_be_listed() {
    let queues = queues(
        "queues: [{name: a, submitacl: 'system:serviceaccount:etl:spark system:serviceaccounts:ml'}]",
    );
    assert_eq!(by("system:serviceaccount:etl:spark").asking("a").goes(&queues), "root.a");
    assert_eq!(by("x system:serviceaccounts:ml").asking("a").goes(&queues), "root.a");
    assert_eq!(by("system:serviceaccount:etl:other").asking("a").goes(&queues), "rejected");
}

#[test]
fn slips_in_an_acl_are_pointed_out() {
    for (queue, warning) in [
        ("submitacl: 'ann, bo'", "\"bo\" follows a space, so it is read as groups"),
        ("submitacl: “*”", "use plain quotes"),
        ("submitacl: 'dev-*'", "a * works only on its own"),
        ("parent: true", "every pod is rejected"),
    ] {
        let warnings = load(&format!("queues: [{{name: a, {queue}}}]")).warnings;
        assert_says(&warnings.join(" "), &[warning]);
    }
}
