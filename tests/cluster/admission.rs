//! The chart, the webhook and the admission policies.

mod certificates;
mod config_map;
mod enforce;
mod gangs;
mod guard;
mod inheritance;
mod install;
mod operators;
mod platforms;
mod scheduler_edits;
mod selection;
mod submitter;
mod workloads;

use std::fmt::{Debug, Display};

use muster::model::keys;
use muster::sandbox::{Identity, Muster, Port, Service, Tool, http_get, objects};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::*;
use crate::validate::gzipped;

/// Installs the manifest, and starts its webhook under its own service account.
async fn start_webhook(cluster: &Cluster) -> Service {
    let port = Port::reserve().must();
    Muster::install(cluster, Some(port.address()), &[]).await.must();
    let account = cluster.service_account("muster", "muster-webhook").await.must();
    let mut webhook = Service::webhook_on(port, cluster, muster_binary(), &account, &[]).must();
    webhook.ready().await.must();
    is_in_force(cluster).await;
    webhook
}

/// Waits until the API server has loaded the webhook's registration and the policies.
async fn is_in_force(cluster: &Cluster) {
    becomes_scheduled_by(cluster, plain("probe").scheduler("yunikorn"), "muster").await;
    let forged = workload("Deployment", plain("probe").annotation(keys::RECORD, "{}"));
    eventually("the last of the policies", async || {
        let outcome = objects::dry_run(&cluster.client(), &forged).await;
        ensure(outcome.is_err(), "it is not enforced")
    })
    .await;
}

async fn becomes_scheduled_by(cluster: &Cluster, pod: PodBuilder, scheduler: &str) {
    let pod = pod.into();
    eventually("the pod's scheduler", async || {
        let admitted =
            objects::dry_run(&cluster.client(), &pod).await.map_err(|e| e.to_string())?;
        ensure(admitted["spec"]["schedulerName"] == scheduler, &admitted["spec"]["schedulerName"])
    })
    .await;
}

async fn kill(webhook: &mut Service) {
    webhook.process.signal(Signal::KILL);
    webhook.process.ended().await.must();
}

/// The sum of a metric's series.
async fn metric(webhook: &Service, name: &str) -> u64 {
    let page = http_get(webhook.metrics_address(), "/metrics").await.must();
    let series = page.lines().filter(|line| line.starts_with(name));
    series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().must()).sum()
}

/// A pod that does not name Muster.
fn plain(name: &str) -> PodBuilder {
    pod(name).scheduler("default-scheduler")
}

/// A pod that needs the webhook to reach Muster.
fn asking(name: &str) -> PodBuilder {
    plain(name).annotation(keys::SCHEDULE, "true")
}

fn owned_by(pod: PodBuilder, owner: &Value) -> PodBuilder {
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    });
    pod.merge(json!({"metadata": {"ownerReferences": [reference]}}))
}

fn executor(name: &str, driver: &Value) -> PodBuilder {
    owned_by(plain(name).label(keys::SPARK_ROLE, "executor"), driver)
}

/// An object of any kind that has a pod template.
fn workload(kind: &str, template: PodBuilder) -> Value {
    let labels = json!({"app": template.name()});
    let job = job(template.merge(json!({"metadata": {"labels": labels}})), 1);
    let mut template = job["spec"]["template"].clone();
    template["spec"]["restartPolicy"] = json!("Always");
    let (version, spec) = match kind {
        "Job" => return job,
        "CronJob" => {
            ("batch/v1", json!({"schedule": "0 0 31 2 *", "jobTemplate": {"spec": job["spec"]}}))
        }
        "ReplicationController" => ("v1", json!({"template": template})),
        _ => ("apps/v1", json!({"selector": {"matchLabels": labels}, "template": template})),
    };
    json!({"apiVersion": version, "kind": kind, "metadata": job["metadata"], "spec": spec})
}

fn merged(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

async fn create(who: &Identity, object: impl Into<Value>) -> muster::sandbox::Result<Value> {
    objects::create(&who.client(), &object.into()).await
}

/// Sends any request; a PATCH is a JSON merge patch.
async fn send(who: &Identity, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
    let content =
        if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    let request = http::Request::builder().method(method).uri(path).header("content-type", content);
    let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
    who.client().request(request.body(body).must()).await
}

async fn get(cluster: &Cluster, path: &str) -> Value {
    send(cluster.admin(), "GET", path, &Value::Null).await.must()
}

/// The warnings that `kubectl create` prints.
async fn warnings(cluster: &Cluster, object: impl Into<Value>) -> String {
    let file = cluster.write_file("object.json", &object.into().to_string()).must();
    let args = ["create", "--validate=false", "-f", file.to_str().unwrap()];
    cluster.tool(Tool::Kubectl, cluster.admin(), &args).await.must().1
}

#[track_caller]
fn assert_refused(outcome: Result<impl Debug, impl Display>, because: &str) {
    match outcome {
        Ok(stored) => panic!("expected a refusal ({because}), but got {stored:?}"),
        Err(error) => assert_says(&error.to_string(), because),
    }
}

#[track_caller]
fn assert_says(text: &str, expected: &str) {
    assert!(text.contains(expected), "{expected:?} is not in: {text}");
}

/// An annotation of a pod or of a workload's template.
fn note<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    let places = ["/spec/jobTemplate/spec/template", "/spec/template", ""];
    places.iter().find_map(|path| object.pointer(path))?["metadata"]["annotations"][key].as_str()
}

/// The name of the submitter on record.
fn user(object: &Value) -> Option<String> {
    let recorded: Value = serde_json::from_str(note(object, keys::USER_INFO)?).must();
    recorded["user"].as_str().map(Into::into)
}
