//! What a pod says of its devices.

use serde::{Deserialize, Serialize};

use crate::model::wire::{PodSpec, PodStatus};
use crate::model::{Amount, Resources, Text};

/// An entry of `spec.resourceClaims`, or of `status.resourceClaimStatuses`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct PodClaim {
    pub name: Text,
    #[serde(rename = "resourceClaimName", skip_serializing_if = "Option::is_none")]
    pub claim: Option<Text>,
    #[serde(rename = "resourceClaimTemplateName", skip_serializing_if = "Option::is_none")]
    pub template: Option<Text>,
}

/// What has been added to a shape's requests, so that queues and nodes count its devices.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Counted {
    /// For the claims that are made for it alone. A request that names a class in place of a
    /// resource is moved here too.
    pub own: Resources,
    /// For the claims that others may use too. Only one of their pods counts them.
    pub shared: Resources,
}

/// The part that differs between pods of one shape.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodDevices {
    /// The claims that have been made from its templates.
    pub generated: Vec<PodClaim>,
    pub extended: Vec<ContainerRequest>,
    /// The claim that has been made for those.
    pub extended_claim: Option<Text>,
}

/// A request for an extended resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ContainerRequest {
    pub container: Text,
    pub resource: Text,
    pub count: Amount,
    /// An init container, whose devices later ones can have.
    pub ends_first: bool,
}

impl PodDevices {
    /// `None` for a pod that can have no device.
    pub fn of(spec: &PodSpec, status: &PodStatus, requests: &Resources) -> Option<Self> {
        if spec.resource_claims.is_empty() && requests.extended().next().is_none() {
            return None;
        }
        let inits = spec.init_containers.iter().map(|it| (it, !it.is_sidecar()));
        let mut extended = Vec::new();
        for (container, ends_first) in spec.containers.iter().map(|it| (it, false)).chain(inits) {
            let requests = container.resources.effective().amounts();
            extended.extend(requests.extended().map(|(resource, count)| ContainerRequest {
                container: container.name.clone(),
                resource: resource.clone(),
                count,
                ends_first,
            }));
        }
        Some(Self {
            generated: status.resource_claim_statuses.clone(),
            extended,
            extended_claim: status.extended_resource_claim_status.claim.clone(),
        })
    }
}
