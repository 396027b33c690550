//! Pretend Spark applications.

use kube::Client;
use serde_json::{Value, json};

use super::{PodBuilder, pod};
use crate::model::keys::{SPARK_APP_ID, SPARK_ROLE, TASK_GROUP_NAME, TASK_GROUPS};
use crate::sandbox::pretend::script;
use crate::sandbox::{Result, objects};

/// What Spark's default of 1g comes to with its overhead.
const DEFAULT_MEMORY: &str = "1408Mi";

#[derive(Clone, Debug)]
pub struct SparkBuilder {
    name: String,
    count: usize,
    driver: PodBuilder,
    executor: PodBuilder,
    /// A merge patch for the executors' task group.
    estimate: Value,
    /// Set for a plain `spark-submit`, which has these where Spark Operator has task groups.
    properties: Option<String>,
}

/// A driver, `NAME-driver`, that will ask for `executors` executors, with the task groups that
/// Spark Operator would write. Each pod takes 1 CPU. `spark-app-selector` is `name`.
pub fn spark(name: &str, executors: usize) -> SparkBuilder {
    let member = |role: &str| {
        pod(&format!("{name}-{role}"))
            .memory(DEFAULT_MEMORY)
            .container(json!({"name": format!("spark-kubernetes-{role}"), "image": "spark:4.0.1"}))
            .label(SPARK_APP_ID, name)
            .label("spark-app-name", name)
            .label(SPARK_ROLE, role)
    };
    SparkBuilder {
        name: name.into(),
        count: executors,
        driver: member("driver"),
        executor: member("executor"),
        estimate: json!({}),
        properties: None,
    }
}

impl SparkBuilder {
    pub fn driver(self, change: impl FnOnce(PodBuilder) -> PodBuilder) -> Self {
        Self { driver: change(self.driver), ..self }
    }

    pub fn executors(self, change: impl FnOnce(PodBuilder) -> PodBuilder) -> Self {
        Self { executor: change(self.executor), ..self }
    }

    /// Changes the driver and the executors alike.
    pub fn pods(self, change: impl Fn(PodBuilder) -> PodBuilder) -> Self {
        self.driver(&change).executors(&change)
    }

    pub fn queue(self, queue: &str) -> Self {
        self.pods(|pod| pod.queue(queue))
    }

    /// Succeeds once all its executors have run together for this long.
    pub fn run_for(self, duration: &str) -> Self {
        self.driver(|driver| driver.run_for(duration))
    }

    /// Makes the executors' task group differ from the real executors, by a JSON merge patch.
    pub fn estimate(self, patch: Value) -> Self {
        Self { estimate: patch, ..self }
    }

    /// Has no task groups. The driver mounts a `spark.properties` with `spark.executor.instances`
    /// and these lines, which must agree with the executors' size if the gang is to be exact.
    pub fn plain_submit(self, properties: &str) -> Self {
        Self { properties: Some(properties.into()), ..self }
    }

    /// Creates the driver and then any ConfigMap, in `spark-submit`'s order. Returns the driver.
    pub async fn submit(&self, client: &Client) -> Result<Value> {
        let driver = objects::create(client, &self.driver_pod().into()).await?;
        if let Some(properties) = &self.properties {
            let metadata = &driver["metadata"];
            let owner = json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "name": metadata["name"],
                "uid": metadata["uid"],
                "controller": true,
            });
            let properties = format!("spark.executor.instances={}\n{properties}\n", self.count);
            let config_map = json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {
                    "name": self.config_map(),
                    "namespace": metadata["namespace"],
                    "ownerReferences": [owner],
                },
                "immutable": true,
                "data": {"spark.properties": properties},
            });
            objects::create(client, &config_map).await?;
        }
        Ok(driver)
    }

    pub fn driver_pod(&self) -> PodBuilder {
        let (mut driver, mut executor) = (self.driver.clone(), self.executor.clone());
        if self.properties.is_some() {
            let name = "spark-conf-volume-driver";
            driver = driver
                .spec(
                    json!({"volumes": [{"name": name, "configMap": {"name": self.config_map()}}]}),
                )
                .container(
                    json!({"volumeMounts": [{"name": name, "mountPath": "/opt/spark/conf"}]}),
                );
        } else {
            let mut workers = task_group("spark-executor", self.count, &executor);
            json_patch::merge(&mut workers, &self.estimate);
            let mut groups = vec![task_group("spark-driver", 1, &driver)];
            groups.extend((self.count > 0).then_some(workers));
            driver = driver
                .annotation(TASK_GROUPS, &json!(groups).to_string())
                .annotation(TASK_GROUP_NAME, "spark-driver");
            executor = executor.annotation(TASK_GROUP_NAME, "spark-executor");
        }
        let template = executor.merge(json!({"metadata": {"name": null, "namespace": null}}));
        driver
            .annotation(script::EXECUTORS, &self.count.to_string())
            .annotation(script::EXECUTOR_TEMPLATE, &template.0.to_string())
    }

    fn config_map(&self) -> String {
        format!("spark-drv-{}-conf-map", self.name)
    }
}

fn task_group(name: &str, size: usize, member: &PodBuilder) -> Value {
    let mut group = json!({"name": name, "minMember": size, "minResource": member.requests()});
    for rule in ["nodeSelector", "tolerations", "affinity"] {
        json_patch::merge(&mut group, &json!({rule: member.0["spec"][rule]}));
    }
    group
}
