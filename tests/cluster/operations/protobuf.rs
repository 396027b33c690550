//! The scheduler must read the same pod or node from protobuf as from JSON.

use std::collections::BTreeSet;
use std::fmt::Debug;

use http_body_util::BodyExt;
use muster::cluster::protobuf::{self, Fields};
use muster::model::wire;
use muster::sandbox::{Options, objects};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::harness::*;

const GATES: &str = "--feature-gates=ContainerRestartRules=true,DRAExtendedResource=true";

#[tokio::test]
async fn every_field_that_is_read_from_json_is_read_alike_from_protobuf() {
    let options = Options { api_server_args: vec![GATES.into()], ..Options::default() };
    let cluster = Cluster::with(&options).await;
    let all = objects::from_yaml(include_str!("every-field.yaml")).must();
    for object in &all {
        // Admission reads classes from a cache.
        eventually("its creation", async || objects::post(&cluster.client(), object).await).await;
    }
    let status = json!({"status": all.last().unwrap()["status"]}).to_string();
    cluster.kubectl(&["patch", "pod", "full", "--subresource=status", "-p", &status]).await;
    cluster.kubectl(&["delete", "pod", "full", "--wait=false"]).await;

    // This API server is too old to keep these.
    let newer =
        ["PodSpec.scheduling_group", "PodStatus.allocated_resources", "PodStatus.resources"];
    compare::<wire::Pod>(&cluster, "pods", protobuf::POD, &newer).await;
    let newer = ["NodeStatus.declared_features"];
    compare::<wire::Node>(&cluster, "nodes", protobuf::NODE, &newer).await;
}

async fn compare<T: DeserializeOwned + Debug>(
    cluster: &Cluster,
    plural: &str,
    fields: Fields,
    never_set: &[&str],
) {
    let list = async |accept: &str| {
        let request = http::Request::get(format!("/api/v1/{plural}")).header("accept", accept);
        let reply = cluster.client().send(request.body(Vec::new().into()).must()).await.must();
        reply.into_body().collect().await.must().to_bytes()
    };
    let describe = |list: &[u8]| {
        let items = serde_json::from_slice::<Value>(list).must()["items"].to_string();
        format!("{:#?}", serde_json::from_str::<Vec<T>>(&items).must())
    };
    let from_json = describe(&list("application/json").await);
    let from_protobuf = protobuf::json::list(&list(protobuf::MEDIA_TYPE).await, fields).must();
    assert_eq!(describe(&from_protobuf), from_json);
    // So a field that is added to a type cannot be left out of protobuf unnoticed.
    let unset = empty_fields(&from_json).into_iter();
    let unset = unset.filter(|it| plural == "pods" || !it.starts_with("Metadata."));
    assert_eq!(Vec::from_iter(unset), never_set, "set the rest in every-field.yaml");
}

/// The fields of a pretty `Debug` text that are empty wherever they stand, each after its type.
fn empty_fields(text: &str) -> BTreeSet<String> {
    let (mut empty, mut set, mut types) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    let lines: Vec<_> = text.lines().map(|line| line.trim().trim_end_matches(',')).collect();
    for (line, next) in lines.iter().zip(&lines[1..]) {
        let is_empty = |value: &str| ["\"\"", "None", "0", "false", "[]", "{}"].contains(&value);
        let (name, value) = line.split_once(": ").unwrap_or(("", line));
        if let Some(owner) = types.last().filter(|_| !name.is_empty()) {
            let is_empty =
                is_empty(if value.ends_with('(') && value != "Some(" { next } else { value });
            if is_empty { &mut empty } else { &mut set }.insert(format!("{owner}.{name}"));
        }
        if let Some(opened) = value.strip_suffix('{') {
            types.push(opened.trim());
        } else if value == "}" {
            types.pop();
        }
    }
    &empty - &set
}
