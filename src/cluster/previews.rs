//! What admission will make of a member that does not exist yet, from a server-side dry run.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tracing::debug;

use super::placeholder;
use super::transport::{Call, Failure, Transport, core_path, within};
use crate::engine::Placeholder;
use crate::memo::Memo;
use crate::model::{Shape, Toleration, keys, wire};

/// Like members share one dry run for this long.
const LIFETIME: Duration = Duration::from_secs(30);
/// The gang waits for the answer, and goes on with its estimate after this long.
const PATIENCE: Duration = Duration::from_secs(5);
const WIDTH: usize = 16;

pub(super) struct Previews {
    known: Memo<u64, Arc<Shape>>,
    hasher: foldhash::quality::RandomState,
    places: Semaphore,
}

impl Default for Previews {
    fn default() -> Self {
        Self {
            known: Memo::new(LIFETIME),
            hasher: Default::default(),
            places: Semaphore::new(WIDTH),
        }
    }
}

impl Previews {
    pub async fn of(&self, transport: &Transport, asked: &Placeholder) -> Option<Arc<Shape>> {
        let Placeholder { app, task_group, member, annotations, priority_class, .. } = asked;
        // Labels that name one application or one pod would keep any two from sharing.
        let labels = placeholder::labels(asked).filtered(|key| key != keys::APP_ID);
        let likeness =
            (&app.namespace, task_group, &member.shape, labels, annotations, priority_class);
        let dry_run = async {
            let _place = self.places.acquire().await;
            let pods = core_path(&app.namespace, "pods") + "?dryRun=All";
            let admit = async |pod: serde_json::Value| {
                transport.decode::<wire::Pod>(&Call::post(pods.clone(), &pod), PATIENCE).await
            };
            let pod = admit(placeholder::preview(asked)).await?;
            let mut shape = as_admitted(&member.shape, &pod);
            // An injector that heeds no opt-out adds its sidecar to placeholders too, which would
            // then have it twice.
            if has_sidecar(&pod) {
                let mut own = placeholder::pod(asked);
                own["metadata"]["name"] = "".into();
                own["metadata"]["generateName"] = "ph-".into();
                if admit(own).await.is_ok_and(|it| has_sidecar(&it)) {
                    shape.requests = member.shape.requests.clone();
                }
            }
            Ok::<_, Failure>(Arc::new(shape))
        };
        let answer =
            within(PATIENCE, self.known.get(self.hasher.hash_one(likeness), dry_run)).await;
        answer.inspect_err(|failure| debug!("no dry run for {task_group} of {app}: {failure}")).ok()
    }
}

fn has_sidecar(pod: &wire::Pod) -> bool {
    pod.spec.containers.len() + pod.spec.init_containers.len() > 1
}

fn as_admitted(estimate: &Shape, pod: &wire::Pod) -> Shape {
    let mut shape = Shape::of(&pod.metadata.labels, &pod.spec, &pod.status);
    // Every pod gets these, and they open no node to it.
    let is_routine =
        |it: &Toleration| it.effect == "NoExecute" && it.key.starts_with("node.kubernetes.io/");
    let (rules, stated) = (&mut shape.node_rules, &estimate.node_rules);
    rules.tolerations.retain(|it| !is_routine(it) || stated.tolerations.contains(it));
    // A pause pod cannot state these as the member does.
    (rules.os, rules.features) = (stated.os.clone(), stated.features.clone());
    shape.unsupported = shape.unsupported.or(estimate.unsupported);
    shape
}
