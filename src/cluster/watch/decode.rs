//! From bytes to objects in one pass, with a slow way round for an object that does not decode.

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;
use serde_path_to_error::Segment;

use crate::cluster::transport::Failure;
use crate::model::wire::{self, Metadata};
use crate::model::{Text, Uid};

/// An object with more unreadable fields than this is skipped.
const MAX_DROPPED_FIELDS: usize = 100;

pub(in crate::cluster) trait Decodable:
    DeserializeOwned + Send + 'static
{
    fn metadata(&self) -> &Metadata;
}

impl<Spec, Status> Decodable for wire::Object<Spec, Status>
where
    Spec: Default + DeserializeOwned + Send + 'static,
    Status: Default + DeserializeOwned + Send + 'static,
{
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

/// Any type, beside the name and version that a watch needs. It is decoded whole or not at all.
pub(in crate::cluster) struct Keyed<T> {
    pub metadata: Metadata,
    pub value: T,
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Keyed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        let metadata = identify(&raw).map_err(D::Error::custom)?;
        Ok(Self { metadata, value: serde_json::from_str(raw.get()).map_err(D::Error::custom)? })
    }
}

impl<T: DeserializeOwned + Send + 'static> Decodable for Keyed<T> {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }
}

/// The few fields that every object has in readable form.
fn identify(raw: &RawValue) -> serde_json::Result<Metadata> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Identity,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Identity {
        name: Text,
        namespace: Text,
        uid: Uid,
        resource_version: Text,
    }
    let Identity { name, namespace, uid, resource_version } =
        serde_json::from_str::<Object>(raw.get())?.metadata;
    Ok(Metadata { name, namespace, uid, resource_version, ..Metadata::default() })
}

pub(super) enum Decoded<T> {
    Whole(T),
    /// Less the fields that could not be read.
    Part {
        object: T,
        only_status: bool,
        problem: String,
    },
    Unreadable {
        metadata: Box<Metadata>,
        problem: String,
    },
}

impl<T: Decodable> Decoded<T> {
    pub fn metadata(&self) -> &Metadata {
        match self {
            Self::Whole(object) | Self::Part { object, .. } => object.metadata(),
            Self::Unreadable { metadata, .. } => metadata,
        }
    }

    pub fn problem(&self) -> Option<&str> {
        match self {
            Self::Whole(_) => None,
            Self::Part { problem, .. } | Self::Unreadable { problem, .. } => Some(problem),
        }
    }

    fn carefully(raw: &RawValue) -> serde_json::Result<Self> {
        match serde_json::from_str(raw.get()) {
            Ok(object) => Ok(Self::Whole(object)),
            Err(error) => match Self::salvage(raw) {
                Some(part) => Ok(part),
                None => Ok(Self::Unreadable {
                    metadata: identify(raw)?.into(),
                    problem: error.to_string(),
                }),
            },
        }
    }

    /// Drops one offending field after another, so that a pod still counts for the room it takes.
    fn salvage(raw: &RawValue) -> Option<Self> {
        let mut tree: Value = serde_json::from_str(raw.get()).ok()?;
        let (mut first_problem, mut only_status) = (None, true);
        for _ in 0..=MAX_DROPPED_FIELDS {
            let error = match serde_path_to_error::deserialize(&tree) {
                Ok(object) => {
                    return Some(Self::Part { object, only_status, problem: first_problem? });
                }
                Err(error) => error,
            };
            let path: Vec<_> = error.path().iter().collect();
            only_status &= matches!(path.first()?, Segment::Map { key } if key == "status");
            remove(&mut tree, &path)?;
            first_problem.get_or_insert_with(|| error.to_string());
        }
        None
    }
}

fn remove(tree: &mut Value, path: &[&Segment]) -> Option<Value> {
    match (path, tree) {
        ([Segment::Map { key }], Value::Object(fields)) => fields.remove(key),
        ([Segment::Seq { index }], Value::Array(items)) => Some(items.remove(*index)),
        ([Segment::Map { key }, rest @ ..], tree) => remove(tree.get_mut(key)?, rest),
        ([Segment::Seq { index }, rest @ ..], tree) => remove(tree.get_mut(index)?, rest),
        _ => None,
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListMetadata {
    pub resource_version: Text,
    #[serde(default, rename = "continue")]
    pub cursor: Text,
}

pub(super) struct Page<T> {
    pub metadata: ListMetadata,
    pub items: Vec<Decoded<T>>,
}

impl<T: Decodable> Page<T> {
    pub fn decode(bytes: &[u8]) -> Result<Self, Failure> {
        #[derive(Deserialize)]
        struct List<Item> {
            metadata: ListMetadata,
            items: Option<Vec<Item>>,
        }
        // Checking the whole page as text spares the parser from checking each string.
        let text = str::from_utf8(bytes).map_err(Failure::no_reply)?;
        if let Ok(List { metadata, items }) = serde_json::from_str::<List<T>>(text) {
            let items = items.unwrap_or_default().into_iter().map(Decoded::Whole).collect();
            return Ok(Self { metadata, items });
        }
        let List::<&RawValue> { metadata, items } =
            serde_json::from_str(text).map_err(Failure::no_reply)?;
        let items = items.into_iter().flatten().map(Decoded::carefully).collect::<Result<_, _>>();
        Ok(Self { metadata, items: items.map_err(Failure::no_reply)? })
    }
}

/// One line of a watch.
pub(super) enum Line<T> {
    Object { object: Decoded<T>, deleted: bool },
    Bookmark(Text),
}

#[derive(Deserialize)]
struct Envelope<Object> {
    #[serde(rename = "type")]
    verb: Verb,
    object: Object,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Verb {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

impl<T: Decodable> Line<T> {
    pub fn decode(bytes: &[u8]) -> Result<Self, Failure> {
        let text = str::from_utf8(bytes).map_err(Failure::no_reply)?;
        match serde_json::from_str::<Envelope<T>>(text) {
            Ok(Envelope {
                verb: verb @ (Verb::Added | Verb::Modified | Verb::Deleted),
                object,
            }) => {
                Ok(Self::Object { object: Decoded::Whole(object), deleted: verb == Verb::Deleted })
            }
            _ => Self::carefully(text).map_err(Failure::no_reply)?,
        }
    }

    fn carefully(text: &str) -> serde_json::Result<Result<Self, Failure>> {
        let Envelope::<&RawValue> { verb, object } = serde_json::from_str(text)?;
        Ok(match verb {
            Verb::Error => Err(Failure::Status(serde_json::from_str(object.get())?)),
            Verb::Bookmark => Ok(Self::Bookmark(identify(object)?.resource_version)),
            _ => Ok(Self::Object {
                object: Decoded::carefully(object)?,
                deleted: verb == Verb::Deleted,
            }),
        })
    }
}
