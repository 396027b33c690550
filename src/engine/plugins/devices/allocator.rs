//! Finds devices on one node for all of a pod's open claims together, with backtracking.

use foldhash::HashSet;
use serde_json::{Value, json};

use super::inventory::{Inventory, Stocked};
use super::ledger::Ledger;
use crate::model::devices::{
    Allocation, Allotted, Ask, ClaimSpec, Constraint, DeviceId, MOST_DEVICES,
};
use crate::model::{Node, NodeSelector, NodeSelectorTerm, Operator, Requirement, Text};

/// How many devices are tried on one node before it is taken not to fit.
const MOST_STEPS: usize = 20_000;

/// One way to meet a request, with the devices that could serve.
struct Way<'a> {
    claim: usize,
    request: &'a Text,
    /// With that of the alternative.
    name: Text,
    ask: &'a Ask,
    /// Its place among the request's ways.
    rank: usize,
    count: usize,
    devices: Vec<Stocked<'a>>,
}

/// The devices that were found, each with the way that it serves.
pub struct Found<'a> {
    inventory: &'a Inventory,
    specs: &'a [&'a ClaimSpec],
    /// For each request of each claim.
    ways: Vec<Vec<Way<'a>>>,
    chosen: Vec<((usize, usize), Stocked<'a>)>,
    steps: usize,
}

pub struct Allocator<'a> {
    pub inventory: &'a Inventory,
    pub ledger: &'a Ledger,
    pub node: &'a Node,
    /// Taken first, if they are free.
    pub favourites: &'a [DeviceId],
}

impl<'a> Allocator<'a> {
    /// An error says why a selector or a class cannot be used.
    pub fn find(&self, specs: &'a [&'a ClaimSpec]) -> Result<Option<Found<'a>>, Text> {
        let (reached, mut ways) = (self.inventory.at(self.node), Vec::new());
        for (claim, spec) in specs.iter().enumerate() {
            for request in &spec.requests {
                let mut possible = Vec::new();
                for (rank, ask) in request.asks().enumerate() {
                    let Some((count, devices)) = self.devices_for(ask, &reached)? else { continue };
                    let (name, request) = (request.name_of(ask), &request.name);
                    possible.push(Way { claim, request, name, ask, rank, count, devices });
                }
                if possible.is_empty() {
                    return Ok(None);
                }
                ways.push(possible);
            }
        }
        // Without this, requests that are too many together would be tried in every order.
        let taking = |way: &Way| if way.ask.admin_access { 0 } else { way.count };
        let least: usize = ways.iter().filter_map(|it| it.iter().map(taking).min()).sum();
        let candidates = ways.iter().flatten().flat_map(|it| &it.devices).map(|it| it.serial);
        if ways.len() > 1 && candidates.collect::<HashSet<_>>().len() < least {
            return Ok(None);
        }
        let (inventory, chosen) = (self.inventory, Vec::new());
        let mut found = Found { inventory, specs, ways, chosen, steps: MOST_STEPS };
        Ok(found.meet(0).then_some(found))
    }

    /// How many it needs and which are free for it, unless those are too few.
    fn devices_for(
        &self,
        ask: &Ask,
        reached: &[Stocked<'a>],
    ) -> Result<Option<(usize, Vec<Stocked<'a>>)>, Text> {
        let is_free = |it: &Stocked| {
            it.device.unsupported.is_none()
                && (ask.admin_access || !self.ledger.is_kept(&it.device.id))
        };
        let mut devices = reached.to_vec();
        devices.retain(|it| ask.wanted().is_none() || is_free(it));
        for selector in self.inventory.selectors_of(ask)? {
            self.inventory.selectors.narrow(selector, &mut devices)?;
        }
        let count = ask.wanted().unwrap_or(devices.len().max(1));
        devices.retain(|it| is_free(it) && self.inventory.is_tolerated(*it, ask));
        if devices.len() < count
            || !(ask.wanted().is_some() || self.inventory.is_settled_at(self.node))
        {
            return Ok(None);
        }
        devices.sort_by_cached_key(|Stocked { device, .. }| {
            (!self.favourites.contains(&device.id), self.ledger.allocations_of(&device.id) > 0)
        });
        Ok(Some((count, devices)))
    }
}

impl Way<'_> {
    fn is_among(&self, requests: &[impl AsRef<str>]) -> bool {
        requests.is_empty()
            || requests.iter().any(|it| [self.request, &self.name].contains(&&it.as_ref().into()))
    }
}

impl Found<'_> {
    /// How far down the lists of alternatives it had to go.
    pub fn compromises(&self) -> usize {
        let ways = self.chosen.chunk_by(|a, b| a.0 == b.0);
        ways.map(|it| self.way(it[0].0).rank).sum()
    }

    /// One for each claim.
    pub fn allocations(&self) -> impl Iterator<Item = Allocation> {
        (0..self.specs.len()).map(|claim| {
            let chosen = self.chosen.iter().map(|(way, device)| (self.way(*way), *device));
            let chosen: Vec<_> = chosen.filter(|(way, _)| way.claim == claim).collect();
            let results = chosen.iter().map(|(way, stocked)| Allotted {
                request: way.name.clone(),
                id: stocked.device.id.clone(),
                admin_access: way.ask.admin_access,
                tolerations: way.ask.tolerations.clone(),
            });
            let mut ways: Vec<_> = chosen.iter().map(|(way, _)| *way).collect();
            ways.dedup_by_key(|way| way.name.clone());
            let nodes = nodes_reaching(chosen.iter().map(|(_, stocked)| *stocked));
            Allocation::new(results.collect(), self.config(self.specs[claim], &ways), nodes)
        })
    }

    /// The classes' settings, and then the claim's own, which a driver lets win.
    fn config(&self, spec: &ClaimSpec, ways: &[&Way]) -> Vec<Value> {
        let mut config = Vec::new();
        for way in ways {
            let of_class =
                self.inventory.class(&way.ask.class).into_iter().flat_map(|it| &it.config);
            config.extend(of_class.map(
                |it| json!({"source": "FromClass", "requests": [way.name], "opaque": it["opaque"]}),
            ));
        }
        for own in &spec.config {
            let requests: Vec<_> = own["requests"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .collect();
            if ways.iter().any(|way| way.is_among(&requests)) {
                config.push(
                    json!({"source": "FromClaim", "requests": requests, "opaque": own["opaque"]}),
                );
            }
        }
        config
    }

    fn way(&self, (request, way): (usize, usize)) -> &Way<'_> {
        &self.ways[request][way]
    }

    /// Meets this request and all after it, or leaves things as they were.
    fn meet(&mut self, request: usize) -> bool {
        let Some(ways) = self.ways.get(request) else { return true };
        (0..ways.len()).any(|way| {
            let Way { claim, count, .. } = self.ways[request][way];
            let so_far = self.chosen.iter().filter(|(it, _)| self.way(*it).claim == claim).count();
            count <= MOST_DEVICES - so_far && self.pick((request, way), count, 0)
        })
    }

    fn pick(&mut self, way: (usize, usize), count: usize, from: usize) -> bool {
        if count == 0 {
            return self.meet(way.0 + 1);
        }
        for at in from..=self.way(way).devices.len() - count {
            let Some(steps) = self.steps.checked_sub(1) else { break };
            self.steps = steps;
            let device = self.ways[way.0][way.1].devices[at];
            if self.goes_with_the_rest(self.way(way), device) {
                self.chosen.push((way, device));
                if self.pick(way, count - 1, at + 1) {
                    return true;
                }
                self.chosen.pop();
            }
        }
        false
    }

    fn goes_with_the_rest(&self, way: &Way, new: Stocked) -> bool {
        let chosen = || self.chosen.iter().map(|(way, stocked)| (self.way(*way), stocked));
        let is_taken = chosen().any(|(other, it)| {
            let may_share =
                other.claim != way.claim && (way.ask.admin_access || other.ask.admin_access);
            it.serial == new.serial && !may_share
        });
        let holds = |rule: &Constraint| {
            let name = rule.match_attribute.as_ref().or(rule.distinct_attribute.as_ref());
            let Some((name, own)) = name.and_then(|it| new.device.attributes.get_key_value(it))
            else {
                return false;
            };
            let mut others =
                chosen().filter(|(it, _)| it.claim == way.claim && it.is_among(&rule.requests));
            others.all(|(_, it)| {
                (it.device.attributes.get(name) == Some(own)) == rule.match_attribute.is_some()
            })
        };
        let mut rules = self.specs[way.claim].constraints.iter();
        !is_taken && rules.all(|rule| !way.is_among(&rule.requests) || holds(rule))
    }
}

fn nodes_reaching<'a>(devices: impl Iterator<Item = Stocked<'a>>) -> Option<NodeSelector> {
    let mut term = NodeSelectorTerm::default();
    for Stocked { slice, .. } in devices {
        if let Some(node) = &slice.node {
            let (key, values) = ("metadata.name".into(), vec![node.clone()]);
            let match_fields = vec![Requirement { key, operator: Operator::In, values }];
            return Some(NodeSelector {
                terms: vec![NodeSelectorTerm { match_fields, ..Default::default() }],
            });
        }
        let terms = slice.node_selector.iter().flat_map(|it| &it.terms);
        for rule in terms.flat_map(|it| &it.match_expressions) {
            if !term.match_expressions.contains(rule) {
                term.match_expressions.push(rule.clone());
            }
        }
    }
    (!term.match_expressions.is_empty()).then(|| NodeSelector { terms: vec![term] })
}
