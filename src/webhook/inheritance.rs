//! The settings that work on a workload's own metadata, because its pods are given a copy.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::edit::{remove, set};
use crate::model::wire::Metadata;
use crate::model::{Labels, Membership, Text, keys};

/// The chart's `inherited` lists the same, with the labels that they may also come from.
const ANNOTATIONS: [&str; 10] = [
    keys::SCHEDULE,
    keys::GANG,
    keys::MAX_RUNTIME,
    keys::WITHIN[0],
    keys::PREFER_WITHIN[0],
    keys::TASK_GROUPS,
    keys::POLICY_PARAMETERS,
    keys::ALLOW_PREEMPTION,
    keys::QUEUE,
    keys::APP_ID,
];

#[derive(Clone, Default, PartialEq)]
pub struct Inherited {
    /// A queue or an id is copied as an annotation, since a selector may depend on the labels.
    annotations: Labels,
    job: Option<Text>,
    /// Its queue comes from the label `queue`, which may mean something else to someone else.
    is_queue_plain: bool,
}

impl Inherited {
    pub fn of(metadata: &Metadata) -> Self {
        let value = |key| match key {
            keys::QUEUE => Membership::stated_queue(metadata),
            keys::APP_ID => metadata.labels.get(key).or(metadata.annotations.get(key)),
            _ => metadata.annotations.get(key),
        };
        let annotations =
            ANNOTATIONS.iter().filter_map(|key| Some(((*key).into(), value(key)?.clone())));
        let is_queue_plain =
            metadata.labels.get(keys::QUEUE).or(metadata.annotations.get(keys::QUEUE)).is_none();
        let job = metadata.labels.get(keys::JOB).cloned();
        Self { annotations: annotations.collect(), job, is_queue_plain }
    }

    /// A CronJob's Job template outranks the CronJob.
    pub fn stated_by(object: &Value) -> serde_json::Result<Self> {
        let read = |place: &Value| Option::<Metadata>::deserialize(&place["metadata"]);
        let mut metadata = read(&object["spec"]["jobTemplate"])?.unwrap_or_default();
        Self::of(&read(object)?.unwrap_or_default()).pass_on_to_workload(&mut metadata);
        Ok(Self::of(&metadata))
    }

    /// As if the workload said `muster.dev/schedule: "true"`, unless it says otherwise.
    pub fn ask_for_muster(&mut self) {
        if self.annotations.get(keys::SCHEDULE).is_none() {
            set(&mut self.annotations, keys::SCHEDULE, "true");
        }
    }

    /// What may be passed on before it is known whether the pods are for Muster.
    pub fn without_plain_queue(&self) -> Self {
        let annotations =
            self.annotations.filtered(|key| !self.is_queue_plain || key != keys::QUEUE);
        Self { annotations, ..self.clone() }
    }

    /// A plain queue label stays one.
    pub fn pass_on_to_workload(&self, workload: &mut Metadata) {
        self.without_plain_queue().pass_on(workload, &Self::default());
        if let (Some(queue), None) =
            (self.annotations.get(keys::QUEUE), Membership::stated_queue(workload))
        {
            set(&mut workload.labels, keys::LEGACY_QUEUE, queue.clone());
        }
    }

    pub fn is_passed_on(key: &str) -> bool {
        key == keys::JOB || ANNOTATIONS.contains(&key)
    }

    /// Fills in what `template` does not state. A value that `earlier` gave it is replaced or removed.
    pub fn pass_on(&self, template: &mut Metadata, earlier: &Self) {
        let copy = |map: &mut Labels, key, value: Option<&Text>, earlier: Option<&Text>| {
            if map.get(key).is_none_or(|own| Some(own) == earlier) {
                match value {
                    Some(value) => set(map, key, value.clone()),
                    None => remove(map, key),
                }
            }
        };
        let labelled = Metadata { labels: template.labels.clone(), ..Metadata::default() };
        for key in ANNOTATIONS {
            let has_own_label = match key {
                keys::QUEUE => Membership::stated_queue(&labelled).is_some(),
                keys::APP_ID => Membership::stated_app_id(&labelled).is_some(),
                _ => false,
            };
            let value = self.annotations.get(key).filter(|_| !has_own_label);
            copy(&mut template.annotations, key, value, earlier.annotations.get(key));
        }
        copy(&mut template.labels, keys::JOB, self.job.as_ref(), earlier.job.as_ref());
    }
}

/// The first value that a spec gives to a key at any depth, under that key or under one such as
/// Spark's `spark.kubernetes.driver.annotation.KEY`.
pub fn stated_in<'a>(spec: &'a Map<String, Value>, wanted: &str) -> Option<&'a str> {
    spec.iter().find_map(|(key, value)| match value {
        Value::String(text) => key.ends_with(wanted).then_some(text.as_str()),
        Value::Object(fields) => stated_in(fields, wanted),
        Value::Array(items) => items.iter().find_map(|item| stated_in(item.as_object()?, wanted)),
        _ => None,
    })
}
