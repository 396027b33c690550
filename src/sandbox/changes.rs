//! A watch that makes up for what it missed while it was broken.

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

const RETRY: Duration = Duration::from_millis(250);

pub(super) enum Change<K> {
    /// The object as it was last seen, if it was, and as it is now.
    Put(Option<Arc<K>>, Arc<K>),
    Gone(Arc<K>),
    /// Everything that exists has been reported.
    Synced,
}

/// Every change to objects of one kind. After a gap, deletions come first, then the objects that
/// `goes_first` picks, then the rest.
pub(super) fn changes<K>(
    client: Client,
    goes_first: fn(&K) -> bool,
) -> BoxStream<'static, Change<K>>
where
    K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + Sync + 'static,
{
    let uid = |object: &K| object.uid().unwrap_or_default();
    let mut known: HashMap<String, Arc<K>> = HashMap::new();
    let mut listed: Vec<Arc<K>> = Vec::new();
    let events = watcher::watcher(Api::<K>::all(client), watcher::Config::default());
    let events = events.filter_map(async |event| {
        if let Err(error) = &event {
            tracing::debug!(%error, "a watch of the sandbox broke");
            tokio::time::sleep(RETRY).await;
        }
        event.ok()
    });
    let translate = move |event| {
        let mut changes = Vec::new();
        match event {
            Event::Apply(object) => {
                let object = Arc::new(object);
                changes.push(Change::Put(known.insert(uid(&object), object.clone()), object));
            }
            Event::Delete(object) => {
                known.remove(&uid(&object));
                changes.push(Change::Gone(Arc::new(object)));
            }
            Event::Init => listed.clear(),
            Event::InitApply(object) => listed.push(Arc::new(object)),
            Event::InitDone => {
                let current = listed.iter().map(|object| (uid(object), object.clone())).collect();
                let mut before = std::mem::replace(&mut known, current);
                let gone = before.extract_if(|uid, _| !known.contains_key(uid));
                changes.extend(gone.map(|(_, object)| Change::Gone(object)));
                listed.sort_by_key(|object| !goes_first(object));
                let put = |object: Arc<K>| Change::Put(before.remove(&uid(&object)), object);
                changes.extend(listed.drain(..).map(put));
                changes.push(Change::Synced);
            }
        }
        stream::iter(changes)
    };
    events.flat_map(translate).boxed()
}
