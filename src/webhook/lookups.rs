//! The objects that a pod's review depends on, each read once for all of an owner's pods.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;

use crate::memo::Memo;
use crate::model::wire::{self, Metadata};
use crate::model::{Membership, Owner, SparkRole, Text, Uid, User};
use crate::narrow::read_narrow;
use crate::owners::{OwnerError, owner_gang_size, read_owner};
use crate::spark::SparkError;
use crate::workloads::Kind;

/// Half of the time that the chart gives a review.
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum LookupError {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error("the API server did not answer within {} s", TIMEOUT.as_secs())]
    Timeout(#[from] tokio::time::error::Elapsed),
    #[error("{0:?} no longer exists")]
    Gone(Text),
    #[error(transparent)]
    Unreadable(#[from] serde_json::Error),
    #[error(transparent)]
    Owner(#[from] OwnerError),
    #[error(transparent)]
    Spark(#[from] SparkError),
}

/// What executors take from a driver that is Muster's. None of it can change.
pub struct Driver {
    pub uid: Uid,
    pub app_id: Text,
    pub queue: Option<Text>,
    pub user: User,
    /// The user name of its service account.
    pub account: String,
}

pub struct Lookups {
    client: Client,
    scheduler_names: Vec<Text>,
    drivers: Memo<(Text, Uid), Option<Arc<Driver>>>,
    sizes: Memo<(Text, Uid), u32>,
    objects: Memo<(Text, Owner), Arc<Value>>,
    owners: Memo<(Text, Uid), Option<Owner>>,
    /// By user, namespace, API group and resource.
    operators: Memo<(User, Text, &'static str, &'static str), bool>,
}

impl Lookups {
    pub fn new(client: Client, scheduler_names: Vec<Text>) -> Self {
        Self {
            client,
            scheduler_names,
            drivers: Memo::new(Duration::from_secs(3600)),
            // A Job's remaining completions fall as it runs.
            sizes: Memo::new(Duration::from_secs(1)),
            objects: Memo::new(Duration::from_secs(1)),
            owners: Memo::new(Duration::from_secs(60)),
            operators: Memo::new(Duration::from_secs(1)),
        }
    }

    /// The pod's driver, if it is an executor and that driver is Muster's.
    pub async fn driver_of(
        &self,
        namespace: &Text,
        pod: &Metadata,
    ) -> Result<Option<Arc<Driver>>, LookupError> {
        let is_executor = SparkRole::of(pod) == Some(SparkRole::Executor);
        let Some(owner) = pod.controller().filter(|owner| is_executor && owner.kind == "Pod")
        else {
            return Ok(None);
        };
        let key = (namespace.clone(), owner.uid.clone());
        let driver = self.drivers.get(key, self.read_driver(namespace, owner));
        tokio::time::timeout(TIMEOUT, driver).await?
    }

    async fn read_driver(
        &self,
        namespace: &str,
        owner: &Owner,
    ) -> Result<Option<Arc<Driver>>, LookupError> {
        let stored = read_narrow::<Pod, Value>(&self.client, namespace, &owner.name).await?;
        let stored = stored.unwrap_or_default();
        let pod = Option::<wire::Pod>::deserialize(&stored)?;
        let pod = pod.filter(|pod| pod.metadata.uid == owner.uid);
        let pod = pod.ok_or_else(|| LookupError::Gone(owner.name.clone()))?;
        if !self.scheduler_names.contains(&pod.spec.scheduler_name) {
            return Ok(None);
        }
        let Membership { app_id, queue, user, .. } = Membership::of(&pod.metadata, &pod.spec);
        let account = stored["spec"]["serviceAccountName"].as_str().unwrap_or("default");
        let account = format!("system:serviceaccount:{namespace}:{account}");
        Ok(Some(Arc::new(Driver { uid: pod.metadata.uid, app_id, queue, user, account })))
    }

    pub async fn gang_size(&self, namespace: &Text, owner: &Owner) -> Result<u32, LookupError> {
        let key = (namespace.clone(), owner.uid.clone());
        let size = self.sizes.get(key, owner_gang_size(&self.client, namespace, owner));
        Ok(tokio::time::timeout(TIMEOUT, size).await??)
    }

    /// Whether RBAC lets `user` update the subresource that only a kind's operator needs.
    pub async fn may_operate(
        &self,
        user: &User,
        namespace: &Text,
        kind: &'static Kind,
    ) -> Result<bool, LookupError> {
        let has_status = kind.operator.is_some_and(|operator| operator.has_status);
        let attributes = ResourceAttributes {
            namespace: has_status.then(|| namespace.to_string()),
            verb: Some("update".into()),
            group: Some(kind.group.into()),
            resource: Some(kind.resource.into()),
            subresource: Some(if has_status { "status" } else { "finalizers" }.into()),
            ..ResourceAttributes::default()
        };
        let spec = SubjectAccessReviewSpec {
            user: Some(user.name.to_string()),
            groups: Some(user.groups.iter().map(Text::to_string).collect()),
            resource_attributes: Some(attributes),
            ..SubjectAccessReviewSpec::default()
        };
        let ask = async { Ok(is_allowed(&self.client, spec).await?) };
        let allowed =
            self.operators.get((user.clone(), namespace.clone(), kind.group, kind.resource), ask);
        tokio::time::timeout(TIMEOUT, allowed).await?
    }

    /// For an object whose author matters, since an edit changes that.
    pub async fn fresh_object(&self, namespace: &str, owner: &Owner) -> Result<Value, LookupError> {
        Ok(tokio::time::timeout(TIMEOUT, read_owner(&self.client, namespace, owner)).await??)
    }

    /// As it was a second ago at most.
    pub async fn object(&self, namespace: &Text, owner: &Owner) -> Result<Arc<Value>, LookupError> {
        let read = async { self.fresh_object(namespace, owner).await.map(Arc::new) };
        self.objects.get((namespace.clone(), owner.clone()), read).await
    }

    /// The controller of a pod's controller, if that makes its pods through it.
    pub async fn owner_of(
        &self,
        namespace: &Text,
        owner: &Owner,
    ) -> Result<Option<Owner>, LookupError> {
        let read = async {
            let stored =
                Metadata::deserialize(&self.fresh_object(namespace, owner).await?["metadata"])?;
            let makes_it =
                |it: &&Owner| Kind::of(it).is_some_and(|it| it.makes.contains(&&*owner.kind));
            Ok(stored.controller().filter(makes_it).cloned())
        };
        self.owners.get((namespace.clone(), owner.uid.clone()), read).await
    }

    /// One of Spark Operator's applications.
    pub async fn spark_application(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Value, LookupError> {
        let (api_version, kind) =
            ("sparkoperator.k8s.io/v1beta2".into(), "SparkApplication".into());
        let application = Owner { api_version, kind, name: name.into(), ..Owner::default() };
        self.fresh_object(namespace, &application).await
    }
}

pub async fn is_allowed(client: &Client, spec: SubjectAccessReviewSpec) -> kube::Result<bool> {
    let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
    let review = Api::all(client.clone()).create(&PostParams::default(), &review).await?;
    Ok(review.status.is_some_and(|status| status.allowed))
}
