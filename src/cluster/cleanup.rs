//! Removing what the scheduler has put in a cluster.

use futures::{StreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::core::{NamespaceResourceScope, PartialObjectMeta};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Map, Value, json};

use super::store;
use super::takeover::marker_name;
use crate::config::last_good_name;
use crate::engine::{block_service, health};
use crate::model::{self, SuspendedJob, keys, wire};

const OUR_PREFIX: &str = "muster.dev/";
const PAGE_SIZE: u32 = 500;
const CONCURRENCY: usize = 16;

type Pods = Api<PartialObjectMeta<Pod>>;

#[derive(Debug, thiserror::Error)]
#[error("cannot {what}: {cause}")]
pub struct CleanupError {
    what: String,
    cause: Box<kube::Error>,
}

fn trying_to(what: impl Into<String>) -> impl FnOnce(kube::Error) -> CleanupError {
    move |cause| CleanupError { what: what.into(), cause: Box::new(cause) }
}

#[derive(Debug, Default)]
pub struct Cleaned {
    pub placeholders: usize,
    pub nodes: usize,
    pub jobs: usize,
    /// One object that cannot be changed does not keep the others from it.
    pub failures: Vec<CleanupError>,
}

/// Resumes the Jobs that Muster suspended, and removes placeholders, marks on nodes, the Lease, the
/// copy of the configuration, the controls and the store.
pub async fn clean_up(client: &Client, namespace: &str, config_map: &str) -> Cleaned {
    let mut failures = Vec::new();
    let remove = async |pods, name: String| delete(pods, &name).await;
    let selector = format!("{}=true", keys::PLACEHOLDER);
    let placeholders = for_each::<Pod>(client, &selector, &mut failures, remove).await;
    let jobs = for_each(client, &SuspendedJob::selector(), &mut failures, resume).await;

    let mut cleaned = Cleaned { placeholders, jobs, nodes: 0, failures };
    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let outcomes = [
        unmark_nodes(client, &mut cleaned).await,
        delete(Pods::namespaced(client.clone(), namespace), &marker_name(config_map)).await,
        delete(Api::<Lease>::namespaced(client.clone(), namespace), config_map).await,
        delete(config_maps.clone(), &last_good_name(config_map)).await,
        delete(config_maps.clone(), &model::Controls::name(config_map)).await,
    ];
    for name in store::names(config_map) {
        cleaned.failures.extend(delete(config_maps.clone(), &name).await.err());
    }
    cleaned.failures.extend(outcomes.into_iter().filter_map(Result::err));
    cleaned
}

/// Changes each object that has a label, and returns how many it changed.
async fn for_each<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(
    client: &Client,
    selector: &str,
    failures: &mut Vec<CleanupError>,
    change: impl AsyncFn(Api<PartialObjectMeta<K>>, String) -> Result<(), CleanupError>,
) -> usize
where
    PartialObjectMeta<K>: Clone + std::fmt::Debug + serde::de::DeserializeOwned,
{
    let (mut page, mut changed) = (ListParams::default().limit(PAGE_SIZE).labels(selector), 0);
    loop {
        let listed = match Api::<PartialObjectMeta<K>>::all(client.clone()).list(&page).await {
            Ok(listed) => listed,
            Err(cause) => {
                failures.push(trying_to(format!("list {} with {selector}", K::plural(&())))(cause));
                return changed;
            }
        };
        let changes = stream::iter(&listed.items).map(|object| {
            let namespace = object.namespace().unwrap_or_default();
            change(Api::namespaced(client.clone(), &namespace), object.name_any())
        });
        let outcomes: Vec<_> = changes.buffer_unordered(CONCURRENCY).collect().await;
        changed += outcomes.iter().flatten().count();
        failures.extend(outcomes.into_iter().filter_map(Result::err));
        page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return changed;
        }
    }
}

async fn resume(jobs: Api<PartialObjectMeta<Job>>, name: String) -> Result<(), CleanupError> {
    match jobs.patch(&name, &PatchParams::default(), &Patch::Merge(SuspendedJob::resuming())).await
    {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        outcome => outcome.map(drop).map_err(trying_to(format!("resume Job {name}"))),
    }
}

async fn delete<K>(api: Api<K>, name: &str) -> Result<(), CleanupError>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + serde::de::DeserializeOwned,
{
    match api.delete(name, &DeleteParams::default().grace_period(0)).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(()),
        outcome => outcome.map(drop).map_err(trying_to(format!("delete {} {name}", K::kind(&())))),
    }
}

async fn unmark_nodes(client: &Client, cleaned: &mut Cleaned) -> Result<(), CleanupError> {
    let nodes = Api::<Node>::all(client.clone());
    let mut page = ListParams::default().limit(PAGE_SIZE);
    loop {
        let listed = nodes.list(&page).await.map_err(trying_to("list nodes"))?;
        let patches = stream::iter(listed.items).map(async |node| {
            let what = format!("patch node {}", node.name_any());
            unmark(&nodes, node).await.map_err(trying_to(what))
        });
        let outcomes: Vec<_> = patches.buffer_unordered(CONCURRENCY).collect().await;
        cleaned.nodes += outcomes.iter().flatten().filter(|changed| **changed).count();
        cleaned.failures.extend(outcomes.into_iter().filter_map(Result::err));
        page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            return Ok(());
        }
    }
}

/// Whether the node had any mark.
async fn unmark(nodes: &Api<Node>, mut node: Node) -> kube::Result<bool> {
    let name = node.name_any();
    while let Some(patch) = unmarking(&node) {
        match nodes.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await {
            Err(kube::Error::Api(status)) if status.code == 409 => node = nodes.get(&name).await?,
            Err(kube::Error::Api(status)) if status.code == 404 => break,
            outcome => return outcome.map(|_| true),
        }
    }
    Ok(false)
}

fn unmarking(node: &Node) -> Option<Value> {
    let removal = |key: &str| (key.to_owned(), Value::Null);
    let ours = |keys: &std::collections::BTreeMap<String, String>| -> Map<_, _> {
        keys.keys().filter(|key| key.starts_with(OUR_PREFIX)).map(|key| removal(key)).collect()
    };
    let (labels, mut annotations) = (ours(node.labels()), ours(node.annotations()));
    // Autoscalers' annotations go only if Muster noted that it had added them.
    let entries = node.annotations().iter().map(|(key, value)| (key.into(), value.into()));
    let metadata = wire::Metadata { annotations: entries.collect(), ..wire::Metadata::default() };
    let seen = model::Node::from(wire::Node { metadata, ..wire::Node::default() });
    let released = block_service::release(&seen).unwrap_or_default().annotations;
    annotations.extend(released.iter().map(|(key, _)| removal(key)));

    let taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let (removed, kept): (Vec<_>, Vec<_>) =
        taints.partition(|it| [keys::SWAP_TAINT, health::TAINT].contains(&it.key.as_str()));
    let is_marked = !(labels.is_empty() && annotations.is_empty() && removed.is_empty());
    is_marked.then(|| {
        let version = node.resource_version();
        json!({
            "metadata": {"resourceVersion": version, "labels": labels, "annotations": annotations},
            "spec": {"taints": kept},
        })
    })
}
