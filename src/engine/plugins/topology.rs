//! A pod stays in the domain that its application has, or is being planned in.

use super::domains::{labelled, with_key};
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
            allowed.keep_only(&match domain.is_open() {
                true => with_key(&domain.key, nodes),
                false => labelled(&domain.key, domain.values.iter().map(Text::as_str), nodes),
            });
        }
        Ok(())
    }
}
