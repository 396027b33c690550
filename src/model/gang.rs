//! Task groups and the other annotations that ask for a gang.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::wire::{Metadata, ResourceList};
use super::{
    Labels, Occupant, PodGroup, Resource, Shape, SparkRole, Text, Topology, keys, limits,
    max_runtime,
};

pub const MAX_GANG_MEMBERS: u32 = 20_000;
pub const MAX_TASK_GROUPS: usize = 64;

/// The one task group of a gang that `muster.dev/gang` sizes.
const MEMBERS: Text = Text::new_static("members");

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("annotation {annotation}: {problem}")]
pub struct GangError {
    pub annotation: &'static str,
    pub problem: String,
}

/// What a pod's annotations say about its gang.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum GangRequest {
    /// Nothing; another pod of its application may.
    #[default]
    Unstated,
    Gang(GangSize, TimeoutPolicy),
    Malformed(Box<GangError>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum GangSize {
    Groups(Arc<GangSpec>),
    /// This many pods like this one.
    Like(u32),
    /// To be read from the pod's owner, its PodGroup or Spark's settings.
    Auto,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GangSpec {
    pub groups: Vec<TaskGroup>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TaskGroup {
    pub name: Text,
    pub min_member: u32,
    /// An estimate: the first real member corrects it.
    pub shape: Arc<Shape>,
    /// For its placeholders.
    pub labels: Labels,
    pub annotations: Labels,
}

/// What happens to a gang that has had its quota, but not its nodes, for too long.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TimeoutPolicy {
    pub timeout: Option<Duration>,
    /// With none, the gang stays whole and waits on.
    pub style: Option<GangStyle>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GangStyle {
    /// Its pods fail.
    Hard,
    /// Its pods are scheduled singly.
    Soft,
}

impl GangRequest {
    pub fn of(metadata: &Metadata) -> Self {
        Self::parse(metadata, &mut Vec::new()).unwrap_or_else(|error| Self::Malformed(error.into()))
    }

    /// Reads the gang annotations, and adds a line to `warnings` for each likely slip. A malformed
    /// `max-runtime` is an error too, since no member may start without the limit that it asks for.
    pub fn parse(metadata: &Metadata, warnings: &mut Vec<String>) -> Result<Self, GangError> {
        max_runtime(metadata)?;
        let annotation = |key| metadata.annotations.get(key).map(|text| text.trim());
        let parameters = annotation(keys::POLICY_PARAMETERS);
        let policy = parameters.map(|text| TimeoutPolicy::parse(text, warnings)).transpose()?;
        let is_implied = match SparkRole::of(metadata) {
            Some(role) => role == SparkRole::Driver,
            None => PodGroup::of(metadata).is_some(),
        };
        let stated = match annotation(keys::GANG).map(str::to_ascii_lowercase).as_deref() {
            Some("off") => return Ok(Self::Unstated),
            Some("auto") => Some(GangSize::Auto),
            Some(count) => Some(GangSize::Like(parse_count(count)?)),
            None => is_implied.then_some(GangSize::Auto),
        };
        // Go writes an empty list as null.
        let groups = annotation(keys::TASK_GROUPS).filter(|json| !["", "null"].contains(json));
        let groups = groups.map(|json| GangSpec::parse(json, warnings)).transpose()?;
        let groups = groups.filter(|spec| !spec.groups.is_empty());
        let size = groups.map(|spec| GangSize::Groups(spec.into())).or(stated);
        Ok(size.map_or(Self::Unstated, |size| Self::Gang(size, policy.unwrap_or_default())))
    }

    /// The group of a pod that names none, where the request leaves no doubt.
    pub(super) fn implied_task_group(&self) -> Option<Text> {
        matches!(self, Self::Gang(GangSize::Like(_) | GangSize::Auto, _)).then_some(MEMBERS)
    }
}

fn parse_count(text: &str) -> Result<u32, GangError> {
    let count = text.parse().ok().filter(|count| (1..=MAX_GANG_MEMBERS).contains(count));
    count.ok_or_else(|| GangError {
        annotation: keys::GANG,
        problem: format!(
            "{:?} is not \"auto\", \"off\" or a number of pods from 1 to {MAX_GANG_MEMBERS}",
            shortened(text)
        ),
    })
}

impl GangSpec {
    /// A gang of `count` pods like this one.
    pub fn like(pod: &Occupant, group: Option<&Text>, count: u32) -> Self {
        let name = group.cloned().unwrap_or(MEMBERS);
        let (shape, labels) = (pod.shape.clone(), pod.labels.clone());
        let group =
            TaskGroup { name, min_member: count, shape, labels, annotations: Labels::default() };
        Self { groups: vec![group] }
    }

    /// Reads the JSON of the `task-groups` annotation. As in YuniKorn, keys may be in any case.
    pub fn parse(json: &str, warnings: &mut Vec<String>) -> Result<Self, GangError> {
        let listed: Vec<Map<String, Value>> = serde_json::from_str(json).map_err(|error| {
            malformed_groups(format!(
                "not a JSON list of task groups: {}",
                shortened(&error.to_string())
            ))
        })?;
        let groups = listed.into_iter().enumerate().map(|(index, fields)| {
            TaskGroup::parse(fields, index, warnings).map_err(malformed_groups)
        });
        Self::checked(groups.take(MAX_TASK_GROUPS + 1).collect::<Result<_, _>>()?)
    }

    /// A gang of these groups, if it is within the limits.
    pub fn checked(groups: Vec<TaskGroup>) -> Result<Self, GangError> {
        if groups.len() > MAX_TASK_GROUPS {
            return Err(malformed_groups(format!(
                "a gang may have at most {MAX_TASK_GROUPS} groups"
            )));
        }
        let members: u64 = groups.iter().map(|group| u64::from(group.min_member)).sum();
        if members > MAX_GANG_MEMBERS.into() {
            return Err(malformed_groups(format!(
                "minMember adds up to {members}; a gang may have at most {MAX_GANG_MEMBERS} members"
            )));
        }
        for (index, group) in groups.iter().enumerate() {
            if groups[..index].iter().any(|earlier| earlier.name == group.name) {
                let name = shortened(&group.name);
                return Err(malformed_groups(format!("[{index}].name: {name:?} is used twice")));
            }
        }
        Ok(Self { groups })
    }

    /// The JSON for the `task-groups` annotation.
    pub fn to_annotation(&self) -> String {
        Value::from_iter(self.groups.iter().map(TaskGroup::to_json)).to_string()
    }
}

fn malformed_groups(problem: String) -> GangError {
    GangError { annotation: keys::TASK_GROUPS, problem }
}

impl TaskGroup {
    fn parse(
        fields: Map<String, Value>,
        index: usize,
        warnings: &mut Vec<String>,
    ) -> Result<Self, String> {
        let mut fields = Fields { fields, index };
        let name: Text = fields.required("name")?;
        if name.is_empty() {
            return Err(format!("[{index}].name is empty"));
        }
        let min_member = fields.required("minMember")?;
        let requests = fields.required::<ResourceList>("minResource")?.amounts();
        let misnamed = |name: &str| !name.contains('/') && !name.starts_with("hugepages-");
        if let Some((name, _)) = requests.extended().find(|(name, _)| misnamed(name)) {
            return Err(format!(
                "[{index}].minResource: {:?} is not a resource; write cpu, memory, \
                 ephemeral-storage or a name such as nvidia.com/gpu",
                shortened(name)
            ));
        }
        let mut shape = Shape::new(
            requests,
            fields.optional("nodeSelector")?,
            fields.optional("tolerations")?,
            fields.optional("affinity")?,
            fields.optional("topologySpreadConstraints")?,
        );
        shape.host_ports = fields.optional("hostPorts")?;
        shape.runtime_class = fields.optional("runtimeClassName")?;
        let (labels, annotations) = (fields.optional("labels")?, fields.optional("annotations")?);
        shape.claims = fields.optional("resourceClaims")?;
        shape.topology = Topology::of(&annotations);
        limits::check_group(&shape, &labels, &annotations)
            .map_err(|excess| format!("[{index}]: {excess}"))?;
        warnings.extend(fields.fields.keys().map(|key| {
            let key = shortened(key);
            format!(
                "annotation {}: [{index}] has the unknown key {key:?}, which is ignored",
                keys::TASK_GROUPS
            )
        }));
        Ok(Self { name, min_member, shape: shape.into(), labels, annotations })
    }

    fn to_json(&self) -> Value {
        let stated = self.annotations.iter().map(|(key, value)| (key.clone(), value.clone()));
        let annotations: Labels = stated.chain(self.shape.topology.annotations()).collect();
        let mut requests = self.shape.written_requests();
        requests.set(&Resource::Pods, 0);
        let mut group = json!({
            "labels": self.labels,
            "annotations": annotations,
            "resourceClaims": self.shape.claims,
            "nodeSelector": self.shape.node_rules.selector,
            "tolerations": self.shape.node_rules.tolerations,
            "affinity": self.shape.affinity(),
            "topologySpreadConstraints": self.shape.spread,
            "hostPorts": self.shape.host_ports,
            "runtimeClassName": Some(&self.shape.runtime_class).filter(|it| !it.is_empty()),
        });
        drop_empty_fields(&mut group);
        group["name"] = json!(self.name);
        group["minMember"] = json!(self.min_member);
        group["minResource"] = json!(requests);
        group
    }
}

/// Keeps the annotation readable. An empty selector means something, so it stays.
fn drop_empty_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty_fields),
        Value::Object(fields) => fields.retain(|key, value| {
            drop_empty_fields(value);
            match value {
                Value::Null => false,
                Value::Array(items) => !items.is_empty(),
                Value::Object(inner) => {
                    !inner.is_empty() || key == "labelSelector" || key == "namespaceSelector"
                }
                _ => true,
            }
        }),
        _ => {}
    }
}

/// The fields of one task group that have not been read yet.
struct Fields {
    fields: Map<String, Value>,
    index: usize,
}

impl Fields {
    fn required<T: DeserializeOwned>(&mut self, name: &str) -> Result<T, String> {
        self.take(name)?.ok_or_else(|| format!("[{}].{name} is missing", self.index))
    }

    fn optional<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T, String> {
        self.take(name).map(Option::unwrap_or_default)
    }

    fn take<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, String> {
        let key = self.fields.keys().find(|key| key.eq_ignore_ascii_case(name)).cloned();
        let value = key.and_then(|key| self.fields.remove(&key)).unwrap_or_default();
        serde_path_to_error::deserialize(value).map_err(|error| {
            let below = error.path().iter().map(|step| format!(".{step}")).collect::<String>();
            let field = shortened(&format!("[{}].{name}{}", self.index, below.replace(".[", "[")));
            format!("{field}: {}", shortened(&error.inner().to_string()))
        })
    }
}

impl TimeoutPolicy {
    /// Reads `schedulingPolicyParameters`: `key=value` pairs between spaces.
    fn parse(text: &str, warnings: &mut Vec<String>) -> Result<Self, GangError> {
        let malformed = |problem| GangError { annotation: keys::POLICY_PARAMETERS, problem };
        let mut policy = Self::default();
        for pair in text.split([' ', '\t', '\r', '\n', ',']).filter(|pair| !pair.is_empty()) {
            let shown = shortened(pair);
            let Some((key, value)) = pair.split_once('=') else {
                return Err(malformed(format!(
                    "{shown:?} is not key=value; put no spaces around ="
                )));
            };
            match (key, value.to_ascii_lowercase().as_str()) {
                ("gangSchedulingStyle", "hard") => policy.style = Some(GangStyle::Hard),
                ("gangSchedulingStyle", "soft") => policy.style = Some(GangStyle::Soft),
                ("gangSchedulingStyle", _) => {
                    return Err(malformed(format!("{shown:?}: the style must be Hard or Soft")));
                }
                ("placeholderTimeoutInSeconds", seconds) => {
                    let seconds: u32 = seconds.parse().map_err(|_| {
                        malformed(format!(
                            "{shown:?}: the timeout must be a whole number of seconds"
                        ))
                    })?;
                    policy.timeout = (seconds > 0).then(|| Duration::from_secs(seconds.into()));
                }
                // Honouring a misspelt timeout would fail jobs that have always had the default.
                _ => warnings.push(format!(
                    "annotation {}: {shown:?} is ignored; the parameters are \
                     placeholderTimeoutInSeconds and gangSchedulingStyle",
                    keys::POLICY_PARAMETERS
                )),
            }
        }
        Ok(policy)
    }
}

/// Keeps a user's text from swamping a message.
pub(super) fn shortened(text: &str) -> String {
    text.chars().take(200).collect()
}

#[cfg(test)]
mod tests;
