//! What a Spark driver does to the cluster: it asks for executors and replaces those that fail.

use std::collections::BTreeMap;
use std::time::Duration;

use kube::ResourceExt;
use serde_json::{Map, Value, json};
use tokio::time::Instant;

use super::script::{self, BadAnnotation};
use super::writer::Writer;
use crate::model::keys;
use crate::sandbox::{Phase, SeenPod};

/// The exit code with which Spark gives up after `spark.executor.maxNumFailures`.
const TOO_MANY_FAILURES: i32 = 11;
/// How soon a driver asks again after its executor was refused, as a ResourceQuota may.
const RETRY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq)]
enum Executor {
    Starting,
    Running,
    Ended,
}

pub(super) struct Driver {
    writer: Writer,
    namespace: String,
    name_prefix: String,
    template: Value,
    wanted: usize,
    needed: usize,
    /// By name.
    executors: BTreeMap<String, Executor>,
    created: usize,
    failures: usize,
    retry_at: Instant,
    worked: Duration,
    working_since: Option<Instant>,
}

impl Driver {
    /// None unless the pod's annotations ask for executors.
    pub fn of(pod: &SeenPod, writer: &Writer) -> Result<Option<Self>, BadAnnotation> {
        let annotations = pod.annotations();
        let wanted = script::parse::<u16>(annotations, script::EXECUTORS)?;
        let Some(wanted) = wanted.map(usize::from).filter(|_| !pod.is_placeholder()) else {
            return Ok(None);
        };
        let mut template = like_driver(pod);
        let yaml = |text: &str| serde_saphyr::from_str::<Map<String, Value>>(text);
        if let Some(given) = script::parse_with(annotations, script::EXECUTOR_TEMPLATE, yaml)? {
            json_patch::merge(&mut template, &given.into());
        }
        Ok(Some(Self {
            writer: writer.clone(),
            namespace: pod.namespace().into(),
            name_prefix: format!(
                "{}-{}",
                pod.name().trim_end_matches("-driver"),
                pod.uid().get(..4).unwrap_or_default()
            ),
            template,
            wanted,
            needed: script::parse(annotations, script::MIN_EXECUTORS)?.unwrap_or(wanted),
            executors: BTreeMap::new(),
            created: 0,
            failures: 0,
            retry_at: Instant::now(),
            worked: Duration::ZERO,
            working_since: None,
        }))
    }

    /// Takes note of a change to a pod that the driver owns, which may be a placeholder.
    pub fn see(&mut self, pod: &SeenPod, gone: bool) {
        let Some(executor) = self.executors.get_mut(pod.name()) else { return };
        if gone || pod.is_deleting() {
            self.executors.remove(pod.name());
        } else if *executor == Executor::Ended {
            return;
        } else if pod.has_ended() || pod.exit_code().is_some() {
            *executor = Executor::Ended;
            self.failures += usize::from(pod.exit_code() != Some(0));
        } else if pod.status.phase == Phase::Running {
            *executor = Executor::Running;
        }
        self.worked = self.work_done();
        let running = self.executors.values().filter(|it| **it == Executor::Running).count();
        self.working_since = (running >= self.needed).then(Instant::now);
    }

    /// Deletes ended executors and creates missing ones. Gives an exit code if the driver gives up.
    pub async fn tend_executors(&mut self) -> Option<i32> {
        if self.needed == 0 {
            self.working_since.get_or_insert_with(Instant::now);
        }
        let ended = self.executors.extract_if(.., |_, executor| *executor == Executor::Ended);
        for (name, _) in ended.collect::<Vec<_>>() {
            self.writer.delete(&self.namespace, &name).await;
        }
        if self.failures > (2 * self.wanted).max(3) {
            return Some(TOO_MANY_FAILURES);
        }
        while self.executors.len() < self.wanted && self.retry_at <= Instant::now() {
            let id = self.created + 1;
            let name = format!("{}-exec-{id}", self.name_prefix);
            let identity = json!({"name": name, "labels": {"spark-exec-id": id.to_string()}});
            let mut pod = self.template.clone();
            json_patch::merge(&mut pod, &json!({"metadata": identity}));
            if self.writer.create(&self.namespace, &pod).await {
                self.created = id;
                self.executors.insert(name, Executor::Starting);
            } else {
                self.retry_at = Instant::now() + RETRY;
            }
        }
        None
    }

    /// How long the driver can do without attention, with this much work left.
    pub fn pause(&self, left: Duration) -> Duration {
        if self.working_since.is_some() { left.min(RETRY) } else { RETRY }
    }

    /// The orderly end.
    pub async fn dismiss_executors(self) {
        for name in self.executors.keys() {
            self.writer.delete(&self.namespace, name).await;
        }
    }

    /// Executors that lose their driver exit with code 1.
    pub async fn abandon_executors(self) {
        for name in self.executors.keys() {
            self.writer.patch(&self.namespace, name, script::exit_now(1)).await;
        }
    }

    /// How long enough executors have been running together.
    pub fn work_done(&self) -> Duration {
        self.worked + self.working_since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

/// An executor of the driver's size, labelled and owned as Spark's are.
fn like_driver(driver: &SeenPod) -> Value {
    let inherited = [keys::SPARK_APP_ID, "spark-app-name", "spark-version"].into_iter();
    let inherited = inherited.filter_map(|key| Some((key, driver.label(key)?)));
    let own = [(keys::SPARK_ROLE, "executor"), ("spark-exec-resourceprofile-id", "0")];
    let container = driver.spec.containers.first().cloned().unwrap_or_default();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "labels": inherited.chain(own).collect::<Value>(),
            "annotations": {script::STOP_CODE: "0"},
            "ownerReferences": [{
                "apiVersion": "v1",
                "kind": "Pod",
                "name": driver.name(),
                "uid": driver.uid(),
                "controller": true,
            }],
        },
        "spec": {
            "restartPolicy": "Never",
            "containers": [{
                "name": "spark-kubernetes-executor",
                "image": container.image,
                "resources": {"requests": container.resources.requests},
            }],
        },
    })
}
