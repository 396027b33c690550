//! A gang as its workload describes it: so many pods from each template.

use serde::Deserialize;
use serde_json::Value;

use super::SizingError;
use crate::model::{GangSpec, Labels, Shape, TaskGroup, Text, Topology, keys, wire};

#[derive(Debug, Default)]
pub struct Plan {
    /// Tells it from the workload's other gangs.
    pub name: Text,
    /// The task group of the pod that was asked about.
    pub own_group: Text,
    groups: Vec<TaskGroup>,
}

impl Plan {
    pub(super) fn for_member_of(group: &str) -> Self {
        Self { own_group: group.into(), ..Self::default() }
    }

    /// Pods that opt out of Muster, or size a gang of their own, are no members.
    pub(super) fn add(
        &mut self,
        name: &str,
        count: u32,
        template: &Value,
    ) -> Result<(), SizingError> {
        let mut pod = wire::Pod::deserialize(template)?;
        if count == 0
            || pod.metadata.annotations.has(keys::SCHEDULE, "false")
            || !leaves_gang_open(&pod.metadata)
        {
            return Ok(());
        }
        // The API server makes every port of such a pod a host port.
        if pod.spec.host_network {
            let containers = pod.spec.containers.iter_mut().enumerate();
            for (index, container) in containers {
                for (at, port) in container.ports.iter_mut().enumerate() {
                    let stated = &template["spec"]["containers"][index]["ports"][at];
                    port.host_port = i32::deserialize(&stated["containerPort"])?;
                }
            }
        }
        self.groups.push(group_like(name.into(), count, &pod));
        Ok(())
    }

    /// The real pod stands for its own group, since operators add to their templates.
    pub fn into_gang(mut self, pod: &wire::Pod) -> Result<GangSpec, SizingError> {
        match self.groups.iter_mut().find(|group| group.name == self.own_group) {
            Some(own) => *own = group_like(self.own_group, own.min_member, pod),
            None => self.groups.push(group_like(self.own_group, 0, pod)),
        }
        Ok(GangSpec::checked(self.groups)?)
    }
}

pub(super) fn group_like(name: Text, min_member: u32, pod: &wire::Pod) -> TaskGroup {
    let labels = pod.metadata.labels.clone();
    let topology = Topology::of(&pod.metadata.annotations);
    let shape = Shape { topology, ..Shape::of(&labels, &pod.spec, &pod.status) }.into();
    TaskGroup { name, min_member, shape, labels, annotations: Labels::default() }
}

/// Whether a pod leaves the size of its gang to be worked out.
pub fn leaves_gang_open(pod: &wire::Metadata) -> bool {
    pod.annotations.get(keys::GANG).is_none_or(|it| it.trim().eq_ignore_ascii_case("auto"))
}
