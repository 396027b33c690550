//! Inferred sizes against the pods that real Spark made.

use muster::model::{Labels, Occupant, Quantity, Resource, Shape, wire};
use muster::spark::{operator_gang, submitted_gang};
use serde::Deserialize;
use serde_json::{Value, json};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    spark: String,
    settings: String,
    template: Option<String>,
    driver_memory: Quantity,
    executors: u32,
    spec: wire::PodSpec,
}

fn runs() -> Vec<Run> {
    serde_saphyr::from_str(include_str!("real-sizes.yaml")).unwrap()
}

#[test]
fn inferred_executors_are_those_that_spark_creates() {
    for run in runs() {
        let labels = Labels::from_iter([("spark-version".into(), run.spark.into())]);
        let driver = Occupant { labels, ..Occupant::default() };
        let inferred = submitted_gang(&driver, &run.settings, run.template.as_deref()).unwrap();
        let executors = &inferred.gang.groups[1];
        let real = Shape::of(&Labels::default(), &run.spec, &wire::PodStatus::default());
        assert_eq!(*executors.shape, real, "{}", run.settings);
        assert_eq!(executors.min_member, run.executors, "{}", run.settings);
    }
}

#[test]
fn an_operator_application_with_the_same_settings_has_the_same_sizes() {
    for run in runs().into_iter().filter(|run| run.template.is_none()) {
        // `spark-submit` adds the default factor itself, so the application goes without it.
        let defaults = ["memoryOverheadFactor=0.1", "memoryOverheadFactor=0.4"];
        let given =
            run.settings.lines().filter(|line| !defaults.iter().any(|it| line.ends_with(it)));
        let conf: Value = given.filter_map(|line| line.split_once('=')).collect();
        let file =
            if conf["spark.kubernetes.resource.type"] == "python" { "a.py" } else { "a.jar" };
        let spec =
            json!({"sparkVersion": run.spark, "mainApplicationFile": file, "sparkConf": conf});
        let groups = operator_gang(&json!({"spec": spec})).unwrap().groups;
        let real = Shape::of(&Labels::default(), &run.spec, &wire::PodStatus::default());
        assert_eq!(groups[1].shape.requests, real.requests, "{}", run.settings);
        let driver_memory = groups[0].shape.requests.get(&Resource::Memory);
        assert_eq!(driver_memory, run.driver_memory.units(), "{}", run.settings);
    }
}
