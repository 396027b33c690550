//! Placeholders that are being created.
//!
//! A create whose reply was lost is sent again. By then the placeholder may have been seen, swapped
//! and deleted, and a second one would land on room that is taken. So retries stop once the watch
//! has shown it, and its deletion waits for the last of them.

use foldhash::HashMap;
use serde::de::IgnoredAny;
use tokio_util::sync::CancellationToken;

use super::attempts::{Lane, Write, lane};
use crate::cluster::placeholder;
use crate::cluster::transport::{Call, Failure, core_path};
use crate::engine::{Placeholder, Refusal};
use crate::model::Text;

/// Each namespace has a lane, because its own admission webhooks can make its creates slow.
const NAMESPACE_WIDTH: usize = 32;
/// After this many internal errors, the engine is told, so that it can tell the user.
const MAX_INTERNAL_ERRORS: u32 = 6;

#[derive(Clone, Default)]
pub(super) struct Creation {
    pub seen: CancellationToken,
    pub finished: CancellationToken,
}

struct InNamespace {
    lane: Lane,
    by_name: HashMap<Text, Creation>,
}

#[derive(Default)]
pub(super) struct Creations(HashMap<Text, InNamespace>);

impl Creations {
    /// `None` if that one is under way already.
    pub fn begin(&mut self, placeholder: &Placeholder) -> Option<(Creation, Lane)> {
        let namespace = self.0.entry(placeholder.app.namespace.clone()).or_insert_with(|| {
            InNamespace { lane: lane(NAMESPACE_WIDTH), by_name: HashMap::default() }
        });
        if namespace.by_name.contains_key(&placeholder.name) {
            return None;
        }
        let creation = namespace.by_name.entry(placeholder.name.clone()).or_default();
        Some((creation.clone(), namespace.lane.clone()))
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Creation> {
        self.0.get(namespace)?.by_name.get(name)
    }

    pub fn finish(&mut self, placeholder: &Placeholder) {
        let Some(namespace) = self.0.get_mut(&placeholder.app.namespace) else { return };
        if let Some(creation) = namespace.by_name.remove(&placeholder.name) {
            creation.finished.cancel();
        }
        if namespace.by_name.is_empty() {
            self.0.remove(&placeholder.app.namespace);
        }
    }
}

pub(super) async fn create(
    write: &mut Write,
    placeholder: &Placeholder,
    seen: &CancellationToken,
) -> Result<(), Refusal> {
    let pods = core_path(&placeholder.app.namespace, "pods");
    let call = Call::post(pods.clone(), &placeholder::pod(placeholder));
    let mut internal_errors = 0;
    while !seen.is_cancelled() {
        let Err(failure) = write.once(&call).await else { break };
        internal_errors += u32::from(failure.code() == Some(500));
        let status = match &failure {
            Failure::Status(status) if status.reason == "AlreadyExists" => break,
            Failure::Status(status) if internal_errors == MAX_INTERNAL_ERRORS => Some(status),
            _ => failure.refusal().filter(|status| status.code != 409),
        };
        let Some(status) = status else {
            // A plain conflict is a race for the namespace's ResourceQuota.
            seen.run_until_cancelled(write.pause(&failure)).await;
            continue;
        };
        // Admission runs before storage, so a quota may refuse the repeat of a create that landed.
        let landed = write.retries() > 0
            && write.read::<IgnoredAny>(format!("{pods}/{}", placeholder.name)).await?.is_some();
        return if landed || seen.is_cancelled() { Ok(()) } else { Err(status.into()) };
    }
    Ok(())
}
