//! Says how a request's devices dwindle, from all of its class down to those that are free.

use std::fmt::Write;

use super::Devices;
use super::needs::Need;
use super::selectors::quoted;
use crate::engine::framework::Candidate;
use crate::engine::nodes::Nodes;
use crate::engine::plugins::some_of;
use crate::model::Text;
use crate::model::devices::Ask;

impl Devices {
    /// A line for each way to meet each open request, those with the least to spare first.
    pub(super) fn shortages(&self, pod: &Candidate, nodes: &Nodes) -> Vec<String> {
        let mut all = nodes.all().iter().filter_map(|it| nodes.node(it));
        let node = all.find(|node| node.devices.is_some());
        let needs = self.needs(pod.occupant, node).unwrap_or_default();
        let mut lines = Vec::new();
        for Need { name, spec, .. } in needs.iter().filter(|need| need.is_open()) {
            let shared = spec.constraints.iter().filter_map(|it| it.match_attribute.as_ref());
            let shared = some_of(shared);
            for (request, ask) in
                spec.requests.iter().flat_map(|it| it.asks().map(move |ask| (it, ask)))
            {
                let mut line = match name.as_str() {
                    "" => format!("{} needs ", request.name),
                    _ => format!("request {} of claim {name} needs ", request.name_of(ask)),
                };
                line += &ask.wanted().map_or("all".into(), |count| count.to_string());
                line += " on one node";
                if !shared.is_empty() {
                    let _ = write!(line, ", alike in {shared}");
                }
                let free = self.dwindle(ask, &mut line).unwrap_or_else(|error| {
                    let _ = write!(line, "; {error}");
                    0
                });
                lines.push((free / ask.wanted().unwrap_or(1), line));
            }
        }
        lines.sort();
        lines.into_iter().map(|(_, line)| line).collect()
    }

    /// Returns how many are free.
    fn dwindle(&self, ask: &Ask, line: &mut String) -> Result<usize, Text> {
        let (inventory, mut devices) = (&self.inventory, self.inventory.everywhere());
        for selector in &inventory.class(&ask.class)?.selectors {
            inventory.selectors.narrow(selector, &mut devices)?;
        }
        let _ = write!(line, "; class {} has {} in the cluster", ask.class, devices.len());
        for selector in &ask.selectors {
            inventory.selectors.narrow(selector, &mut devices)?;
            let _ = write!(line, ", {} pass {}", devices.len(), quoted(selector));
        }
        let features = some_of(devices.iter().filter_map(|it| it.device.unsupported));
        let unsupported = devices.extract_if(.., |it| it.device.unsupported.is_some()).count();
        if unsupported > 0 {
            let _ =
                write!(line, ", {unsupported} need {features} (which Muster does not allocate)");
        }
        let tainted = devices.extract_if(.., |it| !inventory.is_tolerated(*it, ask)).count();
        if tainted > 0 {
            let _ = write!(line, ", {tainted} have a taint that it does not tolerate");
        }
        let free = devices.iter().filter(|it| !self.ledger.is_kept(&it.device.id)).count();
        let _ = write!(line, ", {free} free");
        Ok(free)
    }
}
