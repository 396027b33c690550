//! A pod stays in the domain that its application has, or is being planned in.

use super::some_of;
use crate::engine::framework::{Basis, Candidate, Plugin};
use crate::engine::nodes::{NodeSet, Nodes};
use crate::model::{Domain, Text};

#[derive(Default)]
pub struct Topology;

impl Plugin for Topology {
    fn basis(&self) -> Basis {
        Basis::Surroundings
    }

    fn departures_matter(&self, _: &Candidate) -> bool {
        false
    }

    fn refusal(&self, pod: &Candidate, _: &Nodes) -> Text {
        let outside = pod.domains.iter().map(|Domain { key, values }| match &values[..] {
            [] => format!("had no label {key} to keep its pods within"),
            _ => format!("were outside {key}={} (its pods share one)", some_of(values.iter())),
        });
        outside.collect::<Vec<_>>().join(" or ").into()
    }

    fn filter(
        &mut self,
        pod: &Candidate,
        nodes: &Nodes,
        allowed: &mut NodeSet,
    ) -> Result<(), Text> {
        for domain in pod.domains {
            let (labels, mut inside) = (nodes.labels(), NodeSet::default());
            let listed = domain.values.iter().filter_map(|it| labels.with_label(&domain.key, it));
            let any = labels.with_key(&domain.key).filter(|_| domain.is_open());
            listed.chain(any).for_each(|posting| posting.add_to(&mut inside));
            allowed.keep_only(&inside);
        }
        Ok(())
    }
}
