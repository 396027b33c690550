//! The `admission` section: who may submit pods in another user's name.

use super::{Findings, Node, Problem};
use crate::config::problem::quoted;
use crate::model::User;

/// The service accounts in `kube-system` that copy pod templates into pods or other templates.
const CONTROLLERS: [&str; 7] =
    ["job", "cronjob", "deployment", "replicaset", "replication", "statefulset", "daemon-set"];
/// All of those together, when the controller manager runs without an account for each.
const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

/// In both lists, `*` stands for any run of characters.
#[derive(Clone, Debug, PartialEq)]
pub struct AdmissionSettings {
    /// Kubernetes' own workload controllers, then those that the file adds.
    pub trusted_users: Vec<String>,
    pub trusted_groups: Vec<String>,
}

impl Default for AdmissionSettings {
    fn default() -> Self {
        let accounts =
            CONTROLLERS.map(|name| format!("system:serviceaccount:kube-system:{name}-controller"));
        let trusted_users = accounts.into_iter().chain([CONTROLLER_MANAGER.into()]).collect();
        Self { trusted_users, trusted_groups: Vec::new() }
    }
}

impl AdmissionSettings {
    /// Whether to believe this submitter about whose pod it is.
    pub fn trusts(&self, user: &User) -> bool {
        let listed = |patterns: &[String], name| patterns.iter().any(|p| matches(p, name));
        listed(&self.trusted_users, &user.name)
            || user.groups.iter().any(|group| listed(&self.trusted_groups, group))
    }

    pub(super) fn read(section: Option<&Node>, findings: &mut Findings) -> Self {
        let [users, groups] = findings.fields(section, ["trustedUsers", "trustedGroups"]);
        let mut settings = Self::default();
        for (list, patterns) in
            [(users, &mut settings.trusted_users), (groups, &mut settings.trusted_groups)]
        {
            for item in list.into_iter().flat_map(Node::items) {
                let pattern = pattern(&item, findings);
                patterns.extend(findings.ok(pattern));
            }
        }
        settings
    }
}

fn pattern(node: &Node, findings: &mut Findings) -> Result<String, Problem> {
    let pattern = node.text()?;
    if pattern.is_empty() || pattern.starts_with('^') || pattern.contains(":.*") {
        return Err(node.expected("a name, with * for any text (it is not a regular expression)"));
    }
    let everyone = ["system:authenticated", "system:serviceaccounts", "system:serviceaccount:?:?"];
    if everyone.iter().any(|name| matches(pattern, name)) {
        let pattern = quoted(pattern);
        findings.warn(node.problem(format!("{pattern} lets any tenant submit as any user")));
    }
    Ok(pattern.into())
}

fn matches(pattern: &str, name: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = pieces.next().and_then(|first| name.strip_prefix(first)) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}
