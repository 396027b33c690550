//! Warnings for settings that are allowed, but probably not what was meant.

use super::selection::YUNIKORN_PREFIX;
use crate::model::wire::{self, Metadata};
use crate::model::{GangRequest, GangSize, Membership, Role, Shape, keys};

const MUSTER_PREFIX: &str = "muster.dev/";
/// The keys that Muster reads from annotations alone.
const ANNOTATIONS: [&str; 8] = [
    keys::SCHEDULE,
    keys::GANG,
    keys::MAX_RUNTIME,
    keys::TASK_GROUPS,
    keys::TASK_GROUP_NAME,
    keys::POLICY_PARAMETERS,
    keys::ALLOW_PREEMPTION,
    keys::USER_INFO,
];
const LABELS_OR_ANNOTATIONS: [&str; 2] = [keys::APP_ID, keys::QUEUE];
/// Longer than any key that Kubernetes accepts; it checks them only after the webhook.
const LONGEST_KEY: usize = 320;
const MOST_KEYS: usize = 20;

pub fn is_read(key: &str) -> bool {
    ANNOTATIONS.contains(&key)
        || LABELS_OR_ANNOTATIONS.contains(&key)
        || [keys::JOB, keys::NODE_FAULT].contains(&key)
}

/// Keys that look like Muster's and have no effect.
pub fn of_keys(metadata: &Metadata) -> Vec<String> {
    let labelled = ANNOTATIONS
        .iter()
        .filter(|key| metadata.labels.get(key).is_some() && metadata.annotations.get(key).is_none())
        .map(|key| format!("label {key} has no effect on a pod; make it an annotation"));
    let keys = metadata.annotations.iter().chain(metadata.labels.iter()).map(|(key, _)| key);
    let unread = keys
        .filter(|key| !is_read(key) && key.len() <= LONGEST_KEY)
        .filter_map(|key| Some((key, name_of(key)?)));
    labelled.chain(unread.take(MOST_KEYS).filter_map(|(key, name)| advice(key, name))).collect()
}

/// The part of one of Muster's or YuniKorn's keys that follows the prefix.
fn name_of(key: &str) -> Option<&str> {
    key.strip_prefix(YUNIKORN_PREFIX).or_else(|| key.strip_prefix(MUSTER_PREFIX))
}

fn advice(key: &str, name: &str) -> Option<String> {
    let name = name.to_ascii_lowercase();
    if name.contains("schedulingstyle") || name.contains("placeholdertimeout") {
        return Some(format!(
            "{key:?} is ignored; put gangSchedulingStyle=Hard or placeholderTimeoutInSeconds=N in \
             annotation {}",
            keys::POLICY_PARAMETERS
        ));
    }
    let distance = |known: &&&str| {
        strsim::osa_distance(&name, &name_of(known).unwrap_or_default().to_ascii_lowercase())
    };
    let nearest = ANNOTATIONS.iter().chain(&LABELS_OR_ANNOTATIONS).min_by_key(distance)?;
    (distance(&nearest) <= 2).then(|| format!("{key:?} is ignored; did you mean {nearest}?"))
}

/// A gang that does not match the pod which asks for it.
pub fn of_gang(pod: &wire::Pod, membership: &Membership) -> Option<String> {
    let GangRequest::Gang(size, _) = &membership.gang else { return None };
    let gang = match size {
        GangSize::Groups(gang) => gang,
        GangSize::Like(count @ 2..) if membership.role == Some(Role::Coordinator) => {
            return Some(format!(
                "annotation {}: this asks for {count} drivers; \"auto\" counts the executors",
                keys::GANG
            ));
        }
        GangSize::Like(_) | GangSize::Auto => return None,
    };
    let named = membership.task_group.as_ref();
    let Some(group) = gang.groups.iter().find(|group| Some(&group.name) == named) else {
        return Some(format!(
            "annotation {} names none of the task groups, so this pod is not a member of its gang",
            keys::TASK_GROUP_NAME
        ));
    };
    let requests = Shape::of(&pod.metadata.labels, &pod.spec, &pod.status).requests;
    (!requests.fits_in(&group.shape.requests)).then(|| {
        format!(
            "annotation {}: the pod requests {requests}, but its group's minResource is {}",
            keys::TASK_GROUPS,
            group.shape.requests
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn warnings(metadata: Value) -> String {
        let spec = json!({"containers": [{"resources": {"requests": {"memory": "896Mi"}}}]});
        let pod: wire::Pod =
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        let mut warnings = of_keys(&pod.metadata);
        warnings.extend(of_gang(&pod, &Membership::of(&pod.metadata, &pod.spec)));
        warnings.join("\n")
    }

    #[test]
    fn a_near_miss_names_the_key_that_was_meant() {
        for (typed, meant) in [
            ("yunikorn.apache.org/taskGroups", keys::TASK_GROUPS),
            ("yunikorn.apache.org/task-group", keys::TASK_GROUPS),
            ("muster.dev/queue", keys::QUEUE),
            ("muster.dev/gnag", keys::GANG),
            ("yunikorn.apache.org/gangSchedulingStyle", keys::POLICY_PARAMETERS),
        ] {
            assert!(warnings(json!({"annotations": {typed: "x"}})).contains(meant), "{typed}");
        }
        let unrelated =
            json!({"yunikorn.apache.org/scheduled-at": "1", "muster.dev/sized": "true"});
        assert_eq!(warnings(json!({"annotations": unrelated})), "");
    }

    #[test]
    fn a_gang_is_compared_with_its_pod() {
        let member = |group: &str, memory: &str| {
            let groups = json!([{"name": "a", "minMember": 2, "minResource": {"memory": memory}}]);
            let notes =
                json!({keys::TASK_GROUPS: groups.to_string(), keys::TASK_GROUP_NAME: group});
            warnings(json!({"annotations": notes}))
        };
        assert_eq!(member("a", "1Gi"), "");
        assert!(
            member("a", "512Mi").contains("896Mi memory, but its group's minResource is 512Mi")
        );
        assert!(member("b", "1Gi").contains("names none of the task groups"));
        let driver = json!({"labels": {"spark-role": "driver"}, "annotations": {keys::GANG: "3"}});
        assert!(warnings(driver).contains("3 drivers"));
    }
}
