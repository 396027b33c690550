//! The few messages that are sent for every pod, in Kubernetes' protobuf encoding, which costs the
//! API server less than JSON. The tags are those of `generated.proto` in its API packages.

mod fields;
pub mod json;

use std::collections::BTreeMap;

use prost::Message;

pub use fields::{Fields, NODE, POD};

use crate::model::Time;

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
/// Custom resources come only as JSON.
pub(super) const OR_JSON: &str = "application/vnd.kubernetes.protobuf,application/json";
const MAGIC: &[u8] = b"k8s\0";

/// The body of a request that binds a pod, and gives it these annotations.
pub fn binding<'a>(
    name: &str,
    uid: &str,
    node: &str,
    annotations: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Vec<u8> {
    let annotations = annotations.into_iter().map(|(key, value)| (key.into(), value.into()));
    let metadata =
        Metadata { name: name.into(), uid: uid.into(), annotations: annotations.collect() };
    let target = Reference { name: node.into(), ..Reference::default() };
    encode("Binding", &Binding { metadata, target })
}

/// A request body for an object of the core group.
pub(super) fn encode(kind: &str, object: &impl Message) -> Vec<u8> {
    let type_meta = TypeMeta { api_version: "v1".into(), kind: kind.into() };
    let envelope = Envelope { type_meta, object: object.encode_to_vec() };
    [MAGIC, &envelope.encode_to_vec()].concat()
}

pub(super) fn decode<Object: Message + Default>(body: &[u8]) -> Option<Object> {
    let envelope = Envelope::decode(body.strip_prefix(MAGIC)?).ok()?;
    Object::decode(envelope.object.as_slice()).ok()
}

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = 1)]
    type_meta: TypeMeta,
    #[prost(bytes, tag = 2)]
    object: Vec<u8>,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = 1)]
    api_version: String,
    #[prost(string, tag = 2)]
    kind: String,
}

#[derive(Message)]
pub(super) struct Metadata {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(string, tag = 5)]
    pub uid: String,
    #[prost(btree_map = "string, string", tag = 12)]
    pub annotations: BTreeMap<String, String>,
}

#[derive(Message)]
pub(super) struct Reference {
    #[prost(string, tag = 1)]
    pub kind: String,
    #[prost(string, tag = 2)]
    pub namespace: String,
    #[prost(string, tag = 3)]
    pub name: String,
    #[prost(string, tag = 4)]
    pub uid: String,
    #[prost(string, tag = 5)]
    pub api_version: String,
}

#[derive(Message)]
struct Binding {
    #[prost(message, required, tag = 1)]
    metadata: Metadata,
    #[prost(message, required, tag = 2)]
    target: Reference,
}

#[derive(Message)]
pub(super) struct Event {
    #[prost(message, required, tag = 1)]
    pub metadata: Metadata,
    #[prost(message, required, tag = 2)]
    pub involved_object: Reference,
    #[prost(string, tag = 3)]
    pub reason: String,
    #[prost(string, tag = 4)]
    pub message: String,
    #[prost(message, required, tag = 5)]
    pub source: EventSource,
    #[prost(message, required, tag = 6)]
    pub first_timestamp: Timestamp,
    #[prost(message, required, tag = 7)]
    pub last_timestamp: Timestamp,
    #[prost(int32, tag = 8)]
    pub count: i32,
    /// `Normal` or `Warning`.
    #[prost(string, tag = 9)]
    pub severity: String,
    #[prost(string, tag = 14)]
    pub reporting_component: String,
}

#[derive(Message)]
pub(super) struct EventSource {
    #[prost(string, tag = 1)]
    pub component: String,
}

#[derive(Message)]
pub(super) struct Timestamp {
    #[prost(int64, tag = 1)]
    seconds: i64,
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        Self { seconds: time.0.div_euclid(1000) }
    }
}

#[derive(Message)]
pub(super) struct Status {
    #[prost(string, tag = 3)]
    pub message: String,
    #[prost(string, tag = 4)]
    pub reason: String,
}
