//! Lists of resources, and the bounds that a queue or a child template sets with them.

use super::Context;
use crate::config::problem::{Problem, nearest, quoted};
use crate::config::value::read_or;
use crate::config::yaml::{Node, Value};
use crate::model::{Amount, Quantity, Quota, Resource};

const MAX_RESOURCE_NAMES: usize = 256;
const CORE_NAMES: [&str; 5] = ["vcore", "cpu", "memory", "ephemeral-storage", "pods"];
/// Less memory than this was surely meant in some larger unit.
const IMPLAUSIBLE_MEMORY: Amount = 1 << 20;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Bounds {
    pub guaranteed: Quota,
    pub max: Quota,
    pub max_applications: Option<u64>,
}

impl Bounds {
    pub fn read(
        resources: Option<&Node>,
        max_applications: Option<&Node>,
        context: &mut Context,
    ) -> Self {
        let [guaranteed, max] = context.findings.fields(resources, ["guaranteed", "max"]);
        Self {
            guaranteed: context.part(|it| it.quota(guaranteed)),
            max: context.part(|it| it.quota(max)),
            max_applications: context.part(|it| it.max_applications(max_applications)),
        }
    }

    /// Lowers the guarantee to the max, for bounds that were put together from several places.
    pub fn cap_guarantee(&mut self) {
        let capped = self.guaranteed.iter().map(|(resource, amount)| {
            (resource.clone(), self.max.get(resource).map_or(amount, |max| amount.min(max)))
        });
        self.guaranteed = capped.collect();
    }
}

impl Context<'_> {
    pub(super) fn quota(&mut self, list: Option<&Node>) -> Result<Quota, Problem> {
        let entries = read_or(list, Vec::new(), |list| self.by_resource(list))?;
        let bounds = entries.into_iter().filter_map(|(resource, entry)| {
            let amount = self.findings.ok(amount(&resource, entry))?;
            if resource == Resource::Memory && (1..IMPLAUSIBLE_MEMORY).contains(&amount) {
                let warning = format!("memory is {amount} bytes; add a unit such as Mi or Gi");
                self.findings.warn(entry.problem(warning));
            }
            Some((resource, amount))
        });
        Ok(bounds.collect())
    }

    /// The entries of a map whose keys are resources.
    pub(super) fn by_resource<'n>(
        &mut self,
        list: &'n Node,
    ) -> Result<Vec<(Resource, &'n Node)>, Problem> {
        let mut entries: Vec<(Resource, &Node)> = Vec::new();
        for entry in list.entries()? {
            if self.findings.is_full() {
                break;
            }
            let Some(resource) = self.findings.ok(resource(entry)) else { continue };
            if entries.iter().any(|(earlier, _)| *earlier == resource) {
                return Err(entry.problem(format!("{resource} is given twice; remove one")));
            }
            if self.resources.insert(resource.clone()) && !pods_can_request(&resource) {
                self.findings.warn(entry.problem(format!(
                    "no pod can request {resource}; extended resources have a domain, as in nvidia.com/gpu"
                )));
            }
            if self.resources.len() > MAX_RESOURCE_NAMES {
                return Err(entry.problem(format!("over {MAX_RESOURCE_NAMES} resources are named")));
            }
            entries.push((resource, entry));
        }
        Ok(entries)
    }

    pub(super) fn max_applications(&mut self, node: Option<&Node>) -> Result<Option<u64>, Problem> {
        let Some(node) = node else { return Ok(None) };
        let count = node.integer(0..=u64::MAX)?;
        if count == 0 {
            self.findings.warn(node.problem("maxapplications: 0 sets no limit"));
        }
        Ok(Some(count).filter(|count| *count > 0))
    }
}

/// The first resource of which `quota` has more than `bounds` allows, with both amounts.
pub(super) fn first_above<'a>(
    quota: &'a Quota,
    bounds: &Quota,
) -> Option<(&'a Resource, Amount, Amount)> {
    // Both are ordered by resource, so one pass over each is enough.
    let mut bounds = bounds.iter().peekable();
    quota.iter().find_map(|(resource, amount)| {
        while bounds.next_if(|(bounded, _)| *bounded < resource).is_some() {}
        let (_, bound) = bounds.next_if(|(bounded, _)| *bounded == resource)?;
        (amount > bound).then_some((resource, amount, bound))
    })
}

/// The resource that an entry's key names. A misspelt one would bound nothing, so it is refused.
fn resource(entry: &Node) -> Result<Resource, Problem> {
    let name = entry.key.trim();
    let lower = name.to_ascii_lowercase();
    if CORE_NAMES.contains(&lower.as_str()) {
        return Ok(if lower == "vcore" { Resource::Cpu } else { Resource::named(&lower) });
    }
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
    if !(1..=317).contains(&name.len()) || !name.bytes().all(allowed) {
        return Err(entry.problem(format!(
            "{} is not a resource name; write each as name: amount, with a space after the colon",
            quoted(name)
        )));
    }
    // Kubernetes keeps domains in lower case, and its quota objects' prefixes are not resources.
    let meant = match (name.split_once('.'), name.split_once('/')) {
        (Some(("requests" | "limits", rest)), _) => Some(rest.to_owned()),
        (_, Some((domain, _))) => domain.contains(char::is_uppercase).then_some(lower),
        _ if lower == "mem" => Some("memory".into()),
        // One letter from cpu, but no slip for it.
        _ if lower.ends_with("pu") && lower != "vcpu" => None,
        _ => nearest(name, &CORE_NAMES).map(Into::into),
    };
    match meant {
        Some(meant) => {
            Err(entry.problem(format!("unknown resource {name}; did you mean {meant}?")))
        }
        None => Ok(Resource::named(name)),
    }
}

fn pods_can_request(resource: &Resource) -> bool {
    let Resource::Extended(name) = resource else { return true };
    name.contains('/') || name.starts_with("hugepages-")
}

pub(super) fn amount(resource: &Resource, node: &Node) -> Result<Amount, Problem> {
    if !matches!(node.value, Value::Scalar { .. }) {
        return Err(node.expected("a quantity such as 2, 500m or 4Gi"));
    }
    let text = node.text()?;
    // YuniKorn allows a space before the suffix.
    let number = text.trim_end_matches(char::is_alphabetic);
    let (number, suffix) = (number.trim_end(), &text[number.len()..]);
    let quantity = Quantity::parse(&format!("{number}{suffix}"))
        .map_err(|error| node.problem(format!("{resource}: {error}")))?;
    if suffix == "m" && *resource != Resource::Cpu {
        return Err(node.expected("a whole amount (m is thousandths; M and Mi are millions)"));
    }
    Ok(resource.amount(quantity))
}
