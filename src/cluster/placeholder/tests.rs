use super::*;
use crate::model::{AppKey, Pod, PodRef, Record, Time};

fn parse(pod: Value) -> Pod {
    // The API server stores no nulls.
    let mut stored = json!({});
    json_patch::merge(&mut stored, &pod);
    Pod::new(serde_json::from_value(stored).unwrap(), &["muster".into()])
}

fn for_an_executor(node: Option<&str>) -> Placeholder {
    let among_executors = json!({"matchLabels": {"spark-role": "executor"}});
    let member = parse(json!({
        "metadata": {"labels": {
            "spark-role": "executor", "spark-exec-id": "1", "spark-app-selector": "other",
            "batch.kubernetes.io/controller-uid": "1", keys::APP_ID: "other", "team": "ads",
            "executor": "{{APP_ID}}-{{EXECUTOR_ID}}", keys::STAKE: "true",
        }},
        "spec": {
            "containers": [{
                "resources": {"requests": {"cpu": "1500m", "memory": "1408Mi", "nvidia.com/gpu": "1"}},
                "ports": [{"hostPort": 7337, "protocol": "TCP"}],
            }],
            "nodeSelector": {"pool": "spot"},
            "tolerations": [{"key": "spot", "operator": "Exists"}],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
                {"labelSelector": among_executors, "topologyKey": "kubernetes.io/hostname"},
            ]}},
        },
    }));
    let forged =
        [(keys::RECORD, "{}"), (keys::APP_ID, "other"), (keys::USER_INFO, r#"{"user":"root"}"#)];
    Placeholder {
        name: "slot".into(),
        app: AppKey { namespace: "team".into(), id: "an id that no label could hold".into() },
        task_group: "workers".into(),
        node: node.map(Text::from),
        member: member.occupant,
        annotations: forged.into_iter().map(entry).collect(),
        owner: PodRef { namespace: "team".into(), name: "driver".into(), uid: "1".into() },
        scheduler_name: "muster".into(),
        priority_class: "batch".into(),
        pull_secrets: vec!["registry".into()],
        record: Record {
            queue: "root.a".into(),
            started: Time(5),
            min_member: 2,
            ..Record::default()
        },
        image: "pause".into(),
        protect: true,
        ..Placeholder::default()
    }
}

#[test]
fn a_placeholder_reads_back_as_the_slot_that_it_shows() {
    let wanted = for_an_executor(Some("node"));
    let read = parse(pod(&wanted));
    assert!(read.is_placeholder());
    assert_eq!((&read.node, &read.occupant.shape), (&wanted.node, &wanted.member.shape));
    let membership = read.membership.unwrap();
    assert_eq!(membership.app_id, wanted.app.id);
    assert_eq!(membership.user, Default::default());
    assert_eq!(membership.task_group, Some(wanted.task_group));
    assert_eq!(membership.record, Some(wanted.record));
    assert_eq!(membership.priority_class, wanted.priority_class);
    assert_eq!(membership.pull_secrets, wanted.pull_secrets);
    assert_eq!(membership.role, None);
    // No ReplicaSet adopts a pod that has a controller.
    assert_eq!(membership.controller.as_ref().unwrap().kind, "Pod");

    let inherited = read.occupant.labels.filtered(|key| wanted.member.labels.get(key).is_some());
    assert_eq!(inherited, [entry(("team", "ads"))].into_iter().collect());
}

#[test]
fn unbound_ones_repel_each_other_as_their_members_do() {
    let read = parse(pod(&for_an_executor(None)));
    let shape = &read.occupant.shape;
    let selectors = shape.pod_anti_affinity.required.iter().flat_map(|term| &term.label_selector);
    let repel_it: Vec<_> = selectors.map(|it| it.matches(&read.occupant.labels)).collect();
    assert_eq!(repel_it, [false, true]);
}

#[test]
fn a_task_group_cannot_ask_for_a_sidecar() {
    let asked = [("dapr.io/enabled", "true"), ("linkerd.io/inject", "enabled"), ("team", "ads")];
    let annotations = asked.into_iter().map(entry).collect();
    let made = pod(&Placeholder { annotations, ..for_an_executor(Some("node")) });
    let given = asked.map(|(key, _)| made["metadata"]["annotations"][key].as_str());
    assert_eq!(given, [None, Some("disabled"), Some("ads")]);
}
