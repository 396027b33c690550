//! Questions about pods, and things to do to them. A pod is named `name`, in `default`, or
//! `namespace/name`.

use k8s_openapi::api::core::v1::Event;
use kube::Api;
use kube::api::{DeleteParams, ListParams};
use muster::sandbox::pretend::script;

use super::{Cluster, Must, Phase, SeenPod, consistently, ensure, eventually};

fn split(pod: &str) -> (&str, &str) {
    pod.split_once('/').unwrap_or(("default", pod))
}

fn describe(pod: &SeenPod) -> String {
    let (name, phase, node, waiting) = (pod.name(), pod.status.phase, pod.node(), pod.waiting());
    format!("{name} is {phase:?} on {node:?}, waiting for {waiting:?}")
}

impl Cluster {
    fn pods_in(&self, namespace: &str) -> Api<SeenPod> {
        Api::namespaced(self.client(), namespace)
    }

    pub async fn pod(&self, pod: &str) -> SeenPod {
        let (namespace, name) = split(pod);
        self.pods_in(namespace).get(name).await.must()
    }

    /// The pods of all namespaces that a label selector picks. `""` picks all.
    pub async fn pods(&self, selector: &str) -> Vec<SeenPod> {
        let params = ListParams::default().labels(selector);
        Api::all(self.client()).list(&params).await.must().items
    }

    pub async fn placeholders(&self) -> Vec<SeenPod> {
        self.pods("muster.dev/placeholder=true").await
    }

    /// Waits until the pod exists and `holds` is true of it.
    pub async fn wait_until(
        &self,
        pod: &str,
        what: &str,
        holds: impl Fn(&SeenPod) -> bool,
    ) -> SeenPod {
        let (namespace, name) = split(pod);
        eventually(&format!("{pod} to {what}"), async || {
            let seen =
                self.pods_in(namespace).get(name).await.map_err(|error| error.to_string())?;
            ensure(holds(&seen), describe(&seen)).map(|()| seen)
        })
        .await
    }

    /// Waits until the pod is bound, and returns its node.
    pub async fn bound(&self, pod: &str) -> String {
        let bound = self.wait_until(pod, "be bound", |pod| pod.node().is_some()).await;
        bound.spec.node_name.unwrap_or_default()
    }

    /// Waits until the pod is in `phase`.
    pub async fn reaches(&self, pod: &str, phase: Phase) -> SeenPod {
        self.wait_until(pod, &format!("be {phase:?}"), |pod| pod.status.phase == phase).await
    }

    /// Waits until exactly `count` of the pods that `selector` picks are in `phase`.
    pub async fn count_reaches(&self, selector: &str, count: usize, phase: Phase) -> Vec<SeenPod> {
        eventually(&format!("{count} pods with {selector:?} to be {phase:?}"), async || {
            let mut pods = self.pods(selector).await;
            let all: Vec<_> = pods.iter().map(describe).collect();
            pods.retain(|pod| pod.status.phase == phase);
            ensure(pods.len() == count, all.join("\n")).map(|()| pods)
        })
        .await
    }

    /// Waits until the pod has `PodScheduled=False` with this reason, and returns the message.
    pub async fn waits(&self, pod: &str, reason: &str) -> String {
        let has_reason = |pod: &SeenPod| pod.waiting().is_some_and(|(given, _)| given == reason);
        let waiting = self.wait_until(pod, &format!("wait as {reason}"), has_reason).await;
        waiting.waiting().unwrap_or_default().1.into()
    }

    /// Checks for a while that none of the pods that `selector` picks is bound.
    pub async fn stay_unbound(&self, selector: &str) {
        consistently(&format!("pods with {selector:?} to stay unbound"), async || {
            let pods = self.pods(selector).await;
            ensure(!pods.is_empty(), "there are none")?;
            pods.iter().try_for_each(|pod| ensure(pod.node().is_none(), describe(pod)))
        })
        .await;
    }

    /// Waits until `selector` picks no pod.
    pub async fn none_left(&self, selector: &str) {
        eventually(&format!("pods with {selector:?} to go"), async || {
            self.pods(selector).await.first().map(describe).map_or(Ok(()), Err)
        })
        .await;
    }

    /// Waits for an event about the pod with this reason, and returns its message.
    pub async fn event(&self, pod: &str, reason: &str) -> String {
        let (namespace, name) = split(pod);
        let events = Api::<Event>::namespaced(self.client(), namespace);
        let about = ListParams::default().fields(&format!("involvedObject.name={name}"));
        eventually(&format!("a {reason} event about {pod}"), async || {
            let all = events.list(&about).await.must().items;
            let found = all.iter().rfind(|event| event.reason.as_deref() == Some(reason));
            let reasons: Vec<_> = all.iter().flat_map(|event| &event.reason).collect();
            found.and_then(|event| event.message.clone()).ok_or(format!("there are {reasons:?}"))
        })
        .await
    }

    /// Makes the pod exit with `code` now, or as soon as it starts.
    pub async fn finish(&self, pod: &str, code: i32) {
        let (namespace, name) = split(pod);
        script::finish(&self.client(), namespace, name, code).await.must();
    }

    /// Deletes the pod with its usual grace.
    pub async fn delete(&self, pod: &str) {
        let (namespace, name) = split(pod);
        self.pods_in(namespace).delete(name, &DeleteParams::default()).await.must();
    }
}
