//! What the engine asks of objects that it does not watch: the size of a gang whose pods do not
//! state it, and whether a workload wants more pods.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod as FullPod};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::model::{Outcome, Pod, PodRef, Text, Wanted, Workload, wire};
use crate::narrow::read_narrow;
use crate::owners::{OwnerError, owner_gang_size, read_owner};
use crate::spark::SparkError;
use crate::workloads::{self, Inference, Kind, SizingError, Source};

/// The volumes of a Spark driver, and the keys of their ConfigMaps.
const PROPERTIES: (&str, &str) = ("spark-conf-volume-driver", "spark.properties");
const EXECUTOR_TEMPLATE: (&str, &str) = ("pod-template-volume", "podspec-configmap-key");

/// `spark-submit` creates the ConfigMaps about a quarter of a second after the driver.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// Bounds the requests in flight. A pause holds no place, so a driver whose ConfigMap never comes
/// delays no other.
static READS: Semaphore = Semaphore::const_new(16);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the pod has gone")]
    PodGone,
    #[error("the driver mounts no {}, as one from spark-submit in cluster mode does", PROPERTIES.1)]
    NotSubmitted,
    #[error("the ConfigMap {0:?} does not exist")]
    NoConfigMap(String),
    #[error("the ConfigMap {0:?} has no key {1:?}")]
    NoKey(String, &'static str),
    #[error(transparent)]
    Spark(#[from] SparkError),
    #[error(transparent)]
    Sizing(#[from] SizingError),
    #[error(transparent)]
    Owner(#[from] OwnerError),
    #[error("cannot read the pod: {0}")]
    Unreadable(#[from] serde_json::Error),
    #[error(transparent)]
    Api(#[from] kube::Error),
}

impl Error {
    fn may_pass(&self) -> bool {
        match self {
            Self::Api(kube::Error::Api(status)) => status.code != 403,
            Self::Api(_) => true,
            _ => false,
        }
    }
}

/// The pod's gang, or why it has none. The caller sets the time limit.
pub(super) async fn infer(client: &Client, pod: &PodRef) -> Result<Inference, Text> {
    size(client, pod).await.map_err(|error| error.to_string().into())
}

/// `None` if the workload may not be read, or makes no sense. The caller sets the time limit.
pub(super) async fn wanted(
    client: &Client,
    namespace: &str,
    workload: &Workload,
) -> kube::Result<Option<Wanted>> {
    let Some(wanted) = Kind::of(&workload.object).and_then(|kind| kind.wanted) else {
        return Ok(None);
    };
    let _place = READS.acquire().await;
    match read_owner(client, namespace, &workload.object).await {
        Ok(object) if object["metadata"]["deletionTimestamp"].is_null() => {
            Ok(wanted(&object, workload).ok())
        }
        Ok(_) | Err(OwnerError::Gone(..)) => Ok(Some(Wanted::ended(Outcome::Deleted))),
        Err(OwnerError::Api(.., error)) if !matches!(&*error, kube::Error::Api(it) if it.code == 403) => {
            Err(*error)
        }
        Err(error) => {
            tracing::warn!("keeping no quota between pods in {namespace}: {error}");
            Ok(None)
        }
    }
}

async fn size(client: &Client, reference: &PodRef) -> Result<Inference, Error> {
    let Subject { pod, properties, executor_template } =
        persevere(reference, || Subject::read(client, reference)).await?;
    let membership = pod.membership.unwrap_or_default();
    match Source::of(&pod.occupant.labels, &membership)? {
        Source::Spark { .. } => {}
        Source::Coordinator => return Err(SizingError::Unsizable.into()),
        Source::Owner(owner) => {
            let _place = READS.acquire().await;
            let count = owner_gang_size(client, &reference.namespace, owner).await?;
            return Ok(workloads::gang_like(&pod.occupant, &membership, count));
        }
        Source::PodGroup(group) => {
            let (_place, group) = (READS.acquire().await, workloads::pod_group_object(group));
            let count = workloads::pod_group_size(
                &read_owner(client, &reference.namespace, &group).await?,
            )?;
            return Ok(workloads::gang_like(&pod.occupant, &membership, count));
        }
    }

    let maps = Api::namespaced(client.clone(), &reference.namespace);
    let name = properties.ok_or(Error::NotSubmitted)?;
    let properties = persevere(reference, || read_key(&maps, &name, PROPERTIES.1)).await?;
    let template = match &executor_template {
        Some(name) => {
            Some(persevere(reference, || read_key(&maps, name, EXECUTOR_TEMPLATE.1)).await?)
        }
        None => None,
    };
    Ok(workloads::submitted_driver_gang(&pod.occupant, &properties, template.as_deref())?)
}

/// A pod, with the names of the ConfigMaps that a Spark driver has.
struct Subject {
    pod: Pod,
    properties: Option<String>,
    executor_template: Option<String>,
}

impl Subject {
    async fn read(client: &Client, reference: &PodRef) -> Result<Self, Error> {
        let PodRef { namespace, name, uid } = reference;
        let found = read_narrow::<FullPod, Value>(client, namespace, name).await?;
        let found = found.filter(|pod| pod["metadata"]["uid"] == uid.as_str());
        let found = found.ok_or(Error::PodGone)?;
        let config_map = |name: &str| {
            let volumes = found["spec"]["volumes"].as_array()?;
            let volume = volumes.iter().find(|volume| volume["name"] == name)?;
            volume["configMap"]["name"].as_str().map(String::from)
        };
        let compact = wire::Pod::deserialize(&found)?;
        let scheduler_name = compact.spec.scheduler_name.clone();
        Ok(Self {
            pod: Pod::new(compact, &[scheduler_name]),
            properties: config_map(PROPERTIES.0),
            executor_template: config_map(EXECUTOR_TEMPLATE.0),
        })
    }
}

async fn read_key(maps: &Api<ConfigMap>, name: &str, key: &'static str) -> Result<String, Error> {
    let map = maps.get_opt(name).await?.ok_or_else(|| Error::NoConfigMap(name.into()))?;
    map.data.and_then(|mut data| data.remove(key)).ok_or_else(|| Error::NoKey(name.into(), key))
}

/// Repeats a read, ever less often, for as long as its error may pass.
async fn persevere<T, F>(pod: &PodRef, read: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let mut pause = FIRST_PAUSE;
    loop {
        let place = READS.acquire().await;
        match read().await {
            Err(Error::NoConfigMap(_)) => {}
            Err(error) if error.may_pass() => {
                tracing::warn!("cannot size the gang of {pod} yet: {error}");
            }
            settled => return settled,
        }
        drop(place);
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
