//! The watches and writes behind volume placement.

use serde::de::DeserializeOwned;

use super::feeds::Feeds;
use super::transport::Call;
use super::writes::Write;
use crate::engine::{Kind, Object, Refusal};
use crate::model::storage::{StorageKind, StorageObject, StorageWrite};

pub(super) fn watch(feeds: &Feeds) {
    for kind in StorageKind::ALL {
        match kind {
            StorageKind::Claim => follow(feeds, kind, StorageObject::Claim),
            StorageKind::Volume => follow(feeds, kind, StorageObject::Volume),
            StorageKind::Class => follow(feeds, kind, StorageObject::Class),
            StorageKind::Capacity => follow(feeds, kind, StorageObject::Capacity),
            StorageKind::Driver => follow(feeds, kind, StorageObject::Driver),
            StorageKind::NodeDrivers => follow(feeds, kind, StorageObject::NodeDrivers),
            StorageKind::Attachment => follow(feeds, kind, StorageObject::Attachment),
        }
    }
}

fn follow<T>(feeds: &Feeds, kind: StorageKind, wrap: fn(T) -> StorageObject)
where
    T: DeserializeOwned + Send + 'static,
{
    feeds.watch(kind.path(), Kind::Storage(kind), move |object| Object::Storage(wrap(object)));
}

/// A conflict is a refusal: the object has changed since the decision, and the watch shows how.
pub(super) async fn carry_out(write: &mut Write, storage: &StorageWrite) -> Result<(), Refusal> {
    write.settle(&Call::merge_patch(storage.path(), &storage.merge_patch())).await
}
