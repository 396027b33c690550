//! The tag and JSON name of each field of a pod or a node that [`crate::model::wire`] reads.
//! A field that is missing here is never seen.

use Form::{Flag, Inline, Message, Messages, Number, Quantities, Text, TextMap, Texts, Time};

pub struct Field(pub(super) u32, pub(super) &'static str, pub(super) Form);

pub type Fields = &'static [Field];

pub(super) enum Form {
    Text,
    Texts,
    TextMap,
    Quantities,
    Number,
    Flag,
    Time,
    Message(Fields),
    Messages(Fields),
    /// A message whose fields JSON puts in its parent.
    Inline(Fields),
}

pub const POD: Fields = &[
    Field(1, "metadata", Message(METADATA)),
    Field(2, "spec", Message(POD_SPEC)),
    Field(3, "status", Message(POD_STATUS)),
];

pub const NODE: Fields = &[
    Field(1, "metadata", Message(METADATA)),
    Field(2, "spec", Message(NODE_SPEC)),
    Field(3, "status", Message(NODE_STATUS)),
];

pub(super) const LIST_METADATA: Fields =
    &[Field(2, "resourceVersion", Text), Field(3, "continue", Text)];

pub(super) const STATUS: Fields =
    &[Field(3, "message", Text), Field(4, "reason", Text), Field(6, "code", Number)];

const METADATA: Fields = &[
    Field(1, "name", Text),
    Field(2, "generateName", Text),
    Field(3, "namespace", Text),
    Field(5, "uid", Text),
    Field(6, "resourceVersion", Text),
    Field(8, "creationTimestamp", Time),
    Field(9, "deletionTimestamp", Time),
    Field(11, "labels", TextMap),
    Field(12, "annotations", TextMap),
    Field(13, "ownerReferences", Messages(OWNER)),
];

const OWNER: Fields = &[
    Field(1, "kind", Text),
    Field(3, "name", Text),
    Field(4, "uid", Text),
    Field(5, "apiVersion", Text),
    Field(6, "controller", Flag),
];

const NAME: Fields = &[Field(1, "name", Text)];

const POD_SPEC: Fields = &[
    Field(1, "volumes", Messages(&[Field(1, "name", Text), Field(2, "", Inline(VOLUME_SOURCE))])),
    Field(2, "containers", Messages(CONTAINER)),
    Field(5, "activeDeadlineSeconds", Number),
    Field(7, "nodeSelector", TextMap),
    Field(10, "nodeName", Text),
    Field(11, "hostNetwork", Flag),
    Field(14, "securityContext", Message(&[Field(12, "supplementalGroupsPolicy", Text)])),
    Field(15, "imagePullSecrets", Messages(NAME)),
    Field(18, "affinity", Message(AFFINITY)),
    Field(19, "schedulerName", Text),
    Field(20, "initContainers", Messages(CONTAINER)),
    Field(22, "tolerations", Messages(TOLERATION)),
    Field(24, "priorityClassName", Text),
    Field(25, "priority", Number),
    Field(29, "runtimeClassName", Text),
    Field(31, "preemptionPolicy", Text),
    Field(32, "overhead", Quantities),
    Field(33, "topologySpreadConstraints", Messages(SPREAD)),
    Field(36, "os", Message(NAME)),
    Field(37, "hostUsers", Flag),
    Field(38, "schedulingGates", Messages(NAME)),
    Field(39, "resourceClaims", Messages(CLAIM)),
    Field(40, "resources", Message(RESOURCES)),
    Field(43, "schedulingGroup", Message(&[])),
];

const CONTAINER: Fields = &[
    Field(1, "name", Text),
    Field(6, "ports", Messages(PORT)),
    Field(8, "resources", Message(RESOURCES)),
    Field(24, "restartPolicy", Text),
    Field(25, "restartPolicyRules", Messages(&[Field(1, "action", Text)])),
];

const PORT: Fields = &[
    Field(1, "name", Text),
    Field(2, "hostPort", Number),
    Field(3, "containerPort", Number),
    Field(4, "protocol", Text),
    Field(5, "hostIP", Text),
];

const RESOURCES: Fields = &[Field(1, "limits", Quantities), Field(2, "requests", Quantities)];

const CLAIM: Fields = &[
    Field(1, "name", Text),
    Field(3, "resourceClaimName", Text),
    Field(4, "resourceClaimTemplateName", Text),
];

const VOLUME_SOURCE: Fields = &[
    Field(3, "gcePersistentDisk", Message(&[Field(1, "pdName", Text), read_only(4)])),
    Field(4, "awsElasticBlockStore", Message(&[Field(1, "volumeID", Text), read_only(4)])),
    Field(8, "iscsi", Message(&[Field(2, "iqn", Text), read_only(6)])),
    Field(10, "persistentVolumeClaim", Message(&[Field(1, "claimName", Text)])),
    Field(11, "rbd", Message(CEPH_IMAGE)),
    Field(13, "cinder", Message(&[Field(1, "volumeID", Text), read_only(3)])),
    Field(22, "azureDisk", Message(&[Field(2, "diskURI", Text), read_only(5)])),
    Field(24, "portworxVolume", Message(&[Field(1, "volumeID", Text), read_only(3)])),
    Field(29, "ephemeral", Message(&[])),
];

const CEPH_IMAGE: Fields =
    &[Field(1, "monitors", Texts), Field(2, "image", Text), Field(4, "pool", Text), read_only(8)];

const fn read_only(tag: u32) -> Field {
    Field(tag, "readOnly", Flag)
}

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

const AFFINITY: Fields = &[
    Field(1, "nodeAffinity", Message(NODE_AFFINITY)),
    Field(2, "podAffinity", Message(POD_AFFINITY)),
    Field(3, "podAntiAffinity", Message(POD_AFFINITY)),
];

const NODE_AFFINITY: Fields = &[
    Field(1, REQUIRED, Message(&[Field(1, "nodeSelectorTerms", Messages(NODE_TERM))])),
    Field(2, PREFERRED, Messages(&[WEIGHT, Field(2, "preference", Message(NODE_TERM))])),
];

const POD_AFFINITY: Fields = &[
    Field(1, REQUIRED, Messages(POD_TERM)),
    Field(2, PREFERRED, Messages(&[WEIGHT, Field(2, "podAffinityTerm", Message(POD_TERM))])),
];

const WEIGHT: Field = Field(1, "weight", Number);

const NODE_TERM: Fields = &[
    Field(1, "matchExpressions", Messages(REQUIREMENT)),
    Field(2, "matchFields", Messages(REQUIREMENT)),
];

const POD_TERM: Fields = &[
    Field(1, "labelSelector", Message(SELECTOR)),
    Field(2, "namespaces", Texts),
    Field(3, "topologyKey", Text),
    Field(4, "namespaceSelector", Message(SELECTOR)),
];

const SELECTOR: Fields =
    &[Field(1, "matchLabels", TextMap), Field(2, "matchExpressions", Messages(REQUIREMENT))];

const REQUIREMENT: Fields =
    &[Field(1, "key", Text), Field(2, "operator", Text), Field(3, "values", Texts)];

const TOLERATION: Fields = &[
    Field(1, "key", Text),
    Field(2, "operator", Text),
    Field(3, "value", Text),
    Field(4, "effect", Text),
    Field(5, "tolerationSeconds", Number),
];

const SPREAD: Fields = &[
    Field(1, "maxSkew", Number),
    Field(2, "topologyKey", Text),
    Field(3, "whenUnsatisfiable", Text),
    Field(4, "labelSelector", Message(SELECTOR)),
    Field(5, "minDomains", Number),
    Field(6, "nodeAffinityPolicy", Text),
    Field(7, "nodeTaintsPolicy", Text),
    Field(8, "matchLabelKeys", Texts),
];

const POD_STATUS: Fields = &[
    Field(1, "phase", Text),
    Field(2, "conditions", Messages(CONDITION)),
    Field(4, "reason", Text),
    Field(6, "podIP", Text),
    Field(7, "startTime", Time),
    Field(8, "containerStatuses", Messages(CONTAINER_STATUS)),
    Field(10, "initContainerStatuses", Messages(CONTAINER_STATUS)),
    Field(15, "resourceClaimStatuses", Messages(&[Field(1, "name", Text), MADE_CLAIM])),
    Field(18, "extendedResourceClaimStatus", Message(&[MADE_CLAIM])),
    Field(19, "allocatedResources", Quantities),
    Field(20, "resources", Message(RESOURCES)),
];

const MADE_CLAIM: Field = Field(2, "resourceClaimName", Text);

const CONDITION: Fields = &[
    Field(1, "type", Text),
    Field(2, "status", Text),
    Field(4, "lastTransitionTime", Time),
    Field(5, "reason", Text),
    Field(6, "message", Text),
];

const CONTAINER_STATUS: Fields = &[
    Field(1, "name", Text),
    Field(2, "state", Message(CONTAINER_STATE)),
    Field(3, "lastState", Message(CONTAINER_STATE)),
    Field(10, "allocatedResources", Quantities),
    Field(11, "resources", Message(RESOURCES)),
];

const CONTAINER_STATE: Fields = &[
    Field(1, "waiting", Message(&[Field(1, "reason", Text)])),
    Field(2, "running", Message(&[])),
    Field(3, "terminated", Message(EXIT)),
];

const EXIT: Fields =
    &[Field(1, "exitCode", Number), Field(3, "reason", Text), Field(6, "finishedAt", Time)];

const NODE_SPEC: Fields = &[Field(4, "unschedulable", Flag), Field(5, "taints", Messages(TAINT))];

const TAINT: Fields = &[Field(1, "key", Text), Field(2, "value", Text), Field(3, "effect", Text)];

const NODE_STATUS: Fields = &[
    Field(2, "allocatable", Quantities),
    Field(13, "features", Message(&[Field(1, "supplementalGroupsPolicy", Flag)])),
    Field(14, "declaredFeatures", Texts),
];
