//! The watches and writes behind dynamic resource allocation.

use serde::de::DeserializeOwned;
use serde_json::json;

use super::feeds::Feeds;
use super::transport::{Call, pod_path};
use super::writes::{Write, allowing};
use crate::engine::{Kind, Object, Refusal};
use crate::model::devices::{DeviceKind, DeviceObject, DeviceWrite};
use crate::model::wire;

const GROUP: &str = "/apis/resource.k8s.io";
const CONFLICT: u16 = 409;

pub(super) fn watch(feeds: &Feeds) {
    follow(feeds, "v1/deviceclasses", DeviceKind::Class, DeviceObject::Class);
    follow(feeds, "v1/resourceslices", DeviceKind::Slice, DeviceObject::Slice);
    follow(feeds, "v1/resourceclaims", DeviceKind::Claim, DeviceObject::Claim);
    follow(feeds, "v1/resourceclaimtemplates", DeviceKind::Template, DeviceObject::Template);
    for version in ["v1", "v1beta2", "v1alpha3"] {
        let path = format!("{version}/devicetaintrules");
        follow(feeds, &path, DeviceKind::TaintRule, DeviceObject::TaintRule);
    }
}

fn follow<T>(feeds: &Feeds, path: &str, kind: DeviceKind, wrap: fn(T) -> DeviceObject)
where
    T: DeserializeOwned + Send + 'static,
{
    let wrap = move |object| Object::Devices(wrap(object));
    feeds.watch_if_served(&format!("{GROUP}/{path}"), Kind::Devices(kind), wrap);
}

/// A conflict is a refusal: the claim has changed since the decision, and the watch shows how.
pub(super) async fn carry_out(write: &mut Write, change: &DeviceWrite) -> Result<(), Refusal> {
    let claims = |namespace| format!("{GROUP}/v1/namespaces/{namespace}/resourceclaims");
    match change {
        DeviceWrite::Status { claim, version, finalizers, status } => {
            let path = format!("{}/{}", claims(&claim.namespace), claim.name);
            let mut version = version.clone();
            if let Some(finalizers) = finalizers {
                let patch =
                    json!({"metadata": {"resourceVersion": version, "finalizers": finalizers}});
                let patched: wire::Named =
                    write.exchange(&Call::merge_patch(path.clone(), &patch)).await?;
                version = patched.metadata.resource_version;
            }
            let patch = json!({"metadata": {"resourceVersion": version}, "status": status});
            write.settle(&Call::merge_patch(path + "/status", &patch)).await
        }
        DeviceWrite::ClaimFor { pod, claim, pod_status } => {
            allowing(&[CONFLICT], write.settle(&Call::post(claims(&pod.namespace), claim)).await)?;
            let patch = json!({"metadata": {"uid": pod.uid}, "status": pod_status});
            write.settle(&Call::merge_patch(pod_path(pod, "/status"), &patch)).await
        }
    }
}
