//! CSI drivers, and the disks that they attach to nodes.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::Text;
use crate::model::wire::Object;

/// The provisioners once built into Kubernetes, and the drivers that have taken over their disks.
const MIGRATED: [(&str, &str); 5] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
];

pub(super) fn driver_of_provisioner(provisioner: &Text) -> Text {
    let migrated = MIGRATED.iter().find(|(old, _)| provisioner == old);
    migrated.map_or_else(|| provisioner.clone(), |(_, driver)| Text::new_static(driver))
}

/// Something that takes one of a node's attachments for a driver.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Disk {
    pub driver: Text,
    #[serde(rename = "volumeHandle")]
    pub handle: Text,
}

/// Boxed because nearly every pod has volumes, and nearly none has these.
pub type InTreeSource = Option<Box<InTreeDisk>>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InTreeDisk {
    #[serde(rename = "volumeID", alias = "pdName", alias = "diskURI", alias = "iqn")]
    pub id: Text,
    pub read_only: bool,
}

impl Disk {
    /// The sources are those of EBS, GCE, Azure, Cinder and Portworx, in that order.
    pub(in crate::model) fn in_tree(sources: [&InTreeSource; MIGRATED.len()]) -> Option<Self> {
        sources.into_iter().zip(MIGRATED).find_map(|(source, (_, driver))| {
            let id = source.as_ref()?.id.as_str();
            let in_zone = id.strip_prefix("aws://").and_then(|path| path.rsplit('/').next());
            Some(Self { driver: Text::new_static(driver), handle: in_zone.unwrap_or(id).into() })
        })
    }
}

/// A CSIDriver.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Object<DriverSpec, IgnoredAny>")]
pub struct Driver {
    pub name: Text,
    pub reports_capacity: bool,
    /// Its volumes rule out the nodes on which it is not installed.
    pub must_be_installed: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DriverSpec {
    storage_capacity: bool,
    prevent_pod_scheduling_if_missing: bool,
}

impl From<Object<DriverSpec, IgnoredAny>> for Driver {
    fn from(Object { metadata, spec, .. }: Object<DriverSpec, IgnoredAny>) -> Self {
        Self {
            name: metadata.name,
            reports_capacity: spec.storage_capacity,
            must_be_installed: spec.prevent_pod_scheduling_if_missing,
        }
    }
}

/// A CSINode.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Object<NodeSpec, IgnoredAny>")]
pub struct NodeDrivers {
    pub node: Text,
    /// Each installed driver, with the most disks that it can attach there.
    pub limits: Vec<(Text, usize)>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    drivers: Option<Vec<Installed>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Installed {
    name: Text,
    allocatable: Allocatable,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Allocatable {
    count: Option<usize>,
}

impl From<Object<NodeSpec, IgnoredAny>> for NodeDrivers {
    fn from(Object { metadata, spec, .. }: Object<NodeSpec, IgnoredAny>) -> Self {
        let limit =
            |driver: Installed| (driver.name, driver.allocatable.count.unwrap_or(usize::MAX));
        Self {
            node: metadata.name,
            limits: spec.drivers.into_iter().flatten().map(limit).collect(),
        }
    }
}

/// A VolumeAttachment. It may outlast the pod that needed it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "Object<AttachmentSpec, IgnoredAny>")]
pub struct Attachment {
    pub name: Text,
    pub node: Text,
    pub driver: Text,
    /// Empty for a disk that a pod names without a claim.
    pub volume: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentSpec {
    attacher: Text,
    node_name: Text,
    source: AttachmentSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AttachmentSource {
    persistent_volume_name: Text,
}

impl From<Object<AttachmentSpec, IgnoredAny>> for Attachment {
    fn from(Object { metadata, spec, .. }: Object<AttachmentSpec, IgnoredAny>) -> Self {
        Self {
            name: metadata.name,
            node: spec.node_name,
            driver: spec.attacher,
            volume: spec.source.persistent_volume_name,
        }
    }
}
