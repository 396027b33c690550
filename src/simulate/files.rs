//! Reading Kubernetes objects from YAML or JSON.

use std::fmt;

use serde::de::{DeserializeOwned, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};
use serde_saphyr::Error as YamlError;
use serde_saphyr::budget::BudgetBreach;

use super::submission::Priority;
use super::{Scenario, SimulateError};
use crate::engine::Object;
use crate::model::devices::DeviceKind;
use crate::model::storage::StorageKind;
use crate::model::{Node, Pod, Time, wire};
use crate::workloads::job_gang_size;

/// What aliases may add to a file.
const ALIAS_BYTES: usize = 16 << 20;
const ALIAS_NODES: usize = 100_000;

/// An object, or a list of them.
#[derive(Deserialize)]
#[serde(expecting = "an object with a kind")]
struct Document {
    #[serde(default, deserialize_with = "compact_items")]
    items: Option<Vec<Box<RawValue>>>,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

/// Keeps each item as JSON text: as trees, a large cluster's would take many times the file's size.
fn compact_items<'de, D: Deserializer<'de>>(
    list: D,
) -> Result<Option<Vec<Box<RawValue>>>, D::Error> {
    struct Items;
    impl<'de> Visitor<'de> for Items {
        type Value = Vec<Box<RawValue>>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a list of objects")
        }
        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
            let compact = |item: Value| to_raw_value(&item).expect("a JSON value can be written");
            std::iter::from_fn(|| items.next_element().transpose())
                .map(|it| it.map(compact))
                .collect()
        }
    }
    list.deserialize_seq(Items).map(Some)
}

/// One object of a file.
#[derive(Clone)]
pub(super) struct Item {
    pub kind: String,
    pub json: Value,
}

impl Item {
    pub fn fault(&self, problem: impl ToString) -> SimulateError {
        let metadata = &self.json["metadata"];
        let name = metadata["name"].as_str().or(metadata["generateName"].as_str());
        let object = format!("{} {}", self.kind, name.unwrap_or("with no name"));
        SimulateError::Object { object, problem: problem.to_string() }
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, SimulateError> {
        serde_path_to_error::deserialize(&self.json).map_err(|error| self.fault(error))
    }
}

pub(super) fn items(text: &str) -> Result<impl Iterator<Item = Item>, SimulateError> {
    // Without aliases, a file has no more nodes or bytes of text than its own size.
    let budget = serde_saphyr::budget! {
        max_events: usize::MAX, max_documents: usize::MAX,
        max_nodes: text.len() + ALIAS_NODES, max_total_scalar_bytes: text.len() + ALIAS_BYTES,
    };
    let aliases = serde_saphyr::alias_limits! { max_total_replayed_events: ALIAS_NODES };
    let options = serde_saphyr::options! {
        strict_booleans: true, with_snippet: false, budget: budget, alias_limits: aliases,
    };
    let documents: Vec<Document> = serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| SimulateError::Syntax(describe(&error)))?;
    if documents.is_empty() || documents.iter().any(|it| !it.rest.contains_key("kind")) {
        return Err(SimulateError::NoObjects);
    }
    let items = documents.into_iter().flat_map(|Document { items, rest }| {
        // The API server leaves the kind off the items of a typed list.
        let of_list = rest.get("kind").and_then(|kind| kind.as_str()?.strip_suffix("List"));
        let of_list = of_list.unwrap_or_default().to_owned();
        let alone = items.is_none().then_some(Value::Object(rest));
        let listed = items.into_iter().flatten().flat_map(|raw| serde_json::from_str(raw.get()));
        listed.chain(alone).filter_map(move |mut json: Value| {
            drop_nulls(&mut json);
            let kind = json.as_object()?.get("kind").and_then(Value::as_str).unwrap_or(&of_list);
            (!kind.is_empty()).then(|| kind.to_owned()).map(|kind| Item { kind, json })
        })
    });
    Ok(items)
}

fn describe(error: &YamlError) -> String {
    match error {
        YamlError::AliasError { error, .. } => describe(error),
        YamlError::AliasReplayLimitExceeded { .. }
        | YamlError::Budget {
            breach: BudgetBreach::Nodes { .. } | BudgetBreach::ScalarBytes { .. },
            ..
        } => format!("aliases add more than {} MiB or {ALIAS_NODES} values", ALIAS_BYTES >> 20),
        other => other.to_string(),
    }
}

/// To Kubernetes, a null is a field left out.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl Scenario {
    /// Adds objects that exist. Kinds that have no bearing on scheduling are skipped.
    pub fn add_dump(&mut self, text: &str) -> Result<(), SimulateError> {
        items(text)?.try_for_each(|item| self.add(item))
    }

    pub(super) fn add(&mut self, mut item: Item) -> Result<(), SimulateError> {
        let mut metadata = item.decode::<wire::Named>()?.metadata;
        if metadata.name.is_empty() {
            return Err(item.fault("metadata.name is missing"));
        }
        // A file that was written by hand has neither.
        if metadata.namespace.is_empty() && ["Pod", "Job"].contains(&item.kind.as_str()) {
            metadata.namespace = "default".into();
            item.json["metadata"]["namespace"] = "default".into();
        }
        if metadata.uid.is_empty() {
            metadata.uid =
                format!("given-{}/{}/{}", item.kind, metadata.namespace, metadata.name).into();
            item.json["metadata"]["uid"] = metadata.uid.as_str().into();
        }
        self.now = self.now.max(metadata.creation_timestamp.unwrap_or_default());
        let object = match item.kind.as_str() {
            "Node" => Object::Node(Node::from(item.decode::<wire::Node>()?)),
            "Pod" => Object::Pod(self.read_pod(&item)?),
            "Namespace" => Object::Namespace(item.decode::<wire::Named>()?.into()),
            "ResourceQuota" => Object::ResourceQuota(item.decode()?),
            "PodDisruptionBudget" => Object::DisruptionBudget(item.decode()?),
            "PriorityClass" => {
                self.priority_classes.insert(metadata.name, item.decode()?);
                Object::PriorityClass(item.decode()?)
            }
            "Job" => {
                let size = job_gang_size(&item.decode()?).ok();
                self.job_sizes.extend(size.map(|size| (metadata.uid, size)));
                return Ok(());
            }
            "ConfigMap" => {
                let properties = item.json["data"]["spark.properties"].as_str().map(String::from);
                let driver = metadata.controller().map(|owner| owner.uid.clone());
                self.spark_properties.extend(driver.zip(properties));
                return Ok(());
            }
            kind if let Some(kind) = DeviceKind::ALL.into_iter().find(|it| it.name() == kind) => {
                Object::Devices(kind.decode(&item.json).map_err(|error| item.fault(error))?)
            }
            kind => {
                let Some(kind) = StorageKind::ALL.into_iter().find(|it| it.name() == kind) else {
                    return Ok(());
                };
                Object::Storage(kind.decode(&item.json).map_err(|error| item.fault(error))?)
            }
        };
        self.objects.push(object);
        Ok(())
    }

    fn read_pod(&mut self, item: &Item) -> Result<Pod, SimulateError> {
        let wire: wire::Pod = item.decode()?;
        if !wire.spec.priority_class_name.is_empty() {
            let class = self.priority_classes.entry(wire.spec.priority_class_name.clone());
            class.or_insert_with(|| Priority::of(&wire.spec));
        }
        let pod = Pod::new(wire, &self.scheduler_names);
        let started = pod.membership.as_ref().and_then(|it| Some(it.record.as_ref()?.started));
        let told = pod.status.unscheduled.as_ref().map(|condition| condition.since);
        self.now = [started, told].into_iter().flatten().fold(self.now, Time::max);
        Ok(pod)
    }
}
