use serde_json::{Value, json};

use super::*;
use crate::cluster::protobuf::POD;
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

/// A protobuf field of under 128 bytes.
fn field(tag: u8, bytes: &[u8]) -> Vec<u8> {
    [&[tag << 3 | 2, bytes.len() as u8], bytes].concat()
}

fn frame(verb: &str, object: &[u8]) -> Vec<u8> {
    let envelope = [b"k8s\0", &field(2, object)[..]].concat();
    let event = [field(1, verb.as_bytes()), field(2, &field(1, &envelope))].concat();
    [(event.len() as u32).to_be_bytes().to_vec(), event].concat()
}

#[tokio::test]
async fn a_protobuf_stream_may_be_cut_anywhere_and_may_end_in_an_error() {
    let pod = field(1, &[field(1, b"a\xff"), field(5, b"uid"), field(6, b"7")].concat());
    let expired = [6 << 3, 0x9a, 0x03];
    let stream = [frame("DELETED", &pod), frame("ERROR", &expired)].concat();
    for size in 1..=stream.len() {
        let mut watch = Watch { encoding: Encoding::Protobuf(POD), ..pod_watch() };
        let mut changes: Vec<Change<wire::Pod>> = Vec::new();
        let taken = stream.chunks(size).try_for_each(|it| watch.take_bytes(it, &mut changes));
        assert_eq!((taken.unwrap_err().code(), watch.position()), (Some(410), 7));
        assert!(matches!(&changes[..], [Change::Set(pod), Change::Gone(uid)]
            if pod.metadata.name == "a\u{fffd}" && uid == "uid"));
    }
}

#[test]
fn a_page_that_is_cut_short_or_is_no_protobuf_is_an_error() {
    let list = [field(1, &field(2, b"5")), field(2, &field(1, &field(1, b"pod")))].concat();
    let page = [b"k8s\0", &field(2, &list)[..]].concat();
    let read = |bytes: &[u8]| Encoding::Protobuf(POD).page(bytes.to_vec().into());
    assert!(read(&page).is_ok() && read(b"<html>").is_err());
    assert!((5..page.len()).all(|length| read(&page[..length]).is_err()));
}
