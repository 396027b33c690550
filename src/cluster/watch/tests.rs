use serde_json::{Value, json};

use super::*;
use crate::model::{Pod, wire};

/// It is fed by hand, and makes no request.
fn pod_watch() -> Watch {
    let mut config = kube::Config::new("http://127.0.0.1:0".parse().unwrap());
    config.root_cert = Some(Vec::new());
    Watch::all(&Transport::pooled(&config).unwrap(), "/api/v1/pods")
}

fn pod(uid: &str, version: u32) -> Value {
    json!({
        "metadata": {"name": uid, "uid": uid, "resourceVersion": version.to_string()},
        "spec": {"containers": [{"resources": {"requests": {"cpu": "1"}}}]},
    })
}

fn line(verb: &str, object: &Value) -> String {
    format!("{}\n", json!({"type": verb, "object": object}))
}

fn describe(changes: Vec<Change<wire::Pod>>) -> Vec<String> {
    let sized = |pod| {
        let pod = Pod::new(pod, &[]);
        format!("{} of {}", pod.name, pod.occupant.shape.requests)
    };
    let one = |change| match change {
        Change::Set(pod) => sized(pod),
        Change::Damaged(pod) => format!("damaged {}", sized(pod)),
        Change::Gone(key) => format!("gone {key}"),
        Change::Listed => "listed".into(),
    };
    changes
        .into_iter()
        .map(one)
        .map(|text| text.replace(", 1 pods", "").replace(", 1 pod", ""))
        .collect()
}

fn list(watch: &mut Watch, items: &[Value]) -> Vec<String> {
    let page = json!({"metadata": {"resourceVersion": "50"}, "items": items}).to_string();
    let mut changes = Vec::new();
    watch.relist();
    watch.take_page(Page::decode(page.as_bytes()).unwrap(), &mut changes);
    describe(changes)
}

#[tokio::test]
async fn a_relist_gives_only_the_differences() {
    let mut watch = pod_watch();
    list(&mut watch, &[pod("same", 1), pod("edited", 2), pod("deleted", 3)]);
    let changes = list(&mut watch, &[pod("same", 1), pod("edited", 4), pod("new", 5)]);
    assert_eq!(changes, ["edited of 1 cpu", "new of 1 cpu", "gone deleted", "listed"]);
    assert_eq!(watch.position(), 50);
}

#[tokio::test]
async fn a_stream_may_be_cut_anywhere() {
    let bookmark = json!({"metadata": {"resourceVersion": "9"}, "spec": {"containers": null}});
    let stream =
        line("ADDED", &pod("é", 1)) + &line("DELETED", &pod("é", 2)) + &line("BOOKMARK", &bookmark);
    for size in 1..=stream.len() {
        let (mut watch, mut changes) = (pod_watch(), Vec::new());
        for piece in stream.as_bytes().chunks(size) {
            watch.take_bytes(piece, &mut changes).unwrap();
        }
        assert_eq!(describe(changes), ["é of 1 cpu", "é of 1 cpu", "gone é"]);
        assert_eq!((watch.position(), watch.known.len()), (9, 0));
    }
}

#[tokio::test]
async fn a_pod_with_unreadable_fields_keeps_its_size_and_its_neighbours() {
    let (mut odd_spec, mut odd_status) = (pod("spec", 1), pod("status", 2));
    odd_spec["spec"]["containers"][0]["resources"]["requests"]["memory"] = json!("lots");
    odd_spec["spec"]["tolerations"] = json!([7]);
    odd_status["status"] = json!({"conditions": [{"lastTransitionTime": "noon"}]});
    let pods = [odd_spec, odd_status, pod("plain", 3)];
    let expected = ["damaged spec of 1 cpu", "status of 1 cpu", "plain of 1 cpu"];
    assert_eq!(list(&mut pod_watch(), &pods)[..3], expected);

    let stream: String = pods.iter().map(|pod| line("ADDED", pod)).collect();
    let mut changes = Vec::new();
    pod_watch().take_bytes(stream.as_bytes(), &mut changes).unwrap();
    assert_eq!(describe(changes), expected);
}

#[tokio::test]
async fn an_expired_version_leads_to_a_list_and_keeps_what_came_before() {
    let mut watch = pod_watch();
    list(&mut watch, &[]);
    let expired = json!({"kind": "Status", "metadata": {}, "status": "Failure", "code": 410});
    let stream = line("ADDED", &pod("a", 51)) + &line("ERROR", &expired);
    let mut changes = Vec::new();
    let failure = watch.take_bytes(stream.as_bytes(), &mut changes).unwrap_err();
    watch.recover_from(&failure);
    assert_eq!(describe(changes), ["a of 1 cpu"]);
    assert!(matches!(watch.stage, Stage::Listing(_)));
}
