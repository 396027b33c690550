//! Whether Muster's service accounts have every right that this release's manifest gives them.

use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec,
};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::Api;
use kube::api::PostParams;
use serde::Deserialize;
use serde_json::Value;

use super::{Checked, Finding, Install, fault};

const MANIFEST: &str = include_str!("../../../manifests/muster.yaml");
const ACCOUNTS: [&str; 2] = ["muster-scheduler", "muster-webhook"];
const AT_ONCE: usize = 16;
const SHOWN: usize = 5;

pub async fn check(install: &Install) -> Checked {
    let namespace = &install.args.muster_namespace;
    let reviews = &Api::<SubjectAccessReview>::all(install.client.clone());
    let needed = needed(namespace);
    let answers = stream::iter(&needed).map(async |(account, right)| {
        let groups = ["system:authenticated", "system:serviceaccounts"].map(String::from);
        let spec = SubjectAccessReviewSpec {
            user: Some(format!("system:serviceaccount:{namespace}:{account}")),
            groups: Some([&groups[..], &[format!("system:serviceaccounts:{namespace}")]].concat()),
            resource_attributes: Some(right.clone()),
            ..Default::default()
        };
        let review = SubjectAccessReview { spec, ..Default::default() };
        let answer = reviews.create(&PostParams::default(), &review).await?;
        let is_lacking = !answer.status.is_some_and(|it| it.allowed);
        Ok::<_, kube::Error>(is_lacking.then(|| describe(account, right)))
    });
    let answers: Vec<_> = answers.buffered(AT_ONCE).try_collect().await?;
    let mut lacking: Vec<_> = answers.into_iter().flatten().collect();
    if lacking.is_empty() {
        return Ok(Finding::Sound("the scheduler and the webhook have all that they need".into()));
    }
    if lacking.len() > SHOWN {
        let more = lacking.drain(SHOWN..).count();
        lacking.push(format!("and {more} more"));
    }
    fault(
        lacking.join("; "),
        "Apply this release's chart or manifest again, which restores the roles.",
    )
}

/// The webhook needs its Secret only where it manages its own certificate, and shows that by answering.
fn needed(namespace: &str) -> Vec<(&'static str, ResourceAttributes)> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(MANIFEST).expect("the manifest is YAML");
    let mut needed = Vec::new();
    for role in objects {
        let Some(account) = ACCOUNTS.into_iter().find(|it| role["metadata"]["name"] == *it) else {
            continue;
        };
        let namespace = (role["kind"] == "Role").then(|| namespace.to_owned());
        for rule in Vec::<PolicyRule>::deserialize(&role["rules"]).unwrap_or_default() {
            let names =
                rule.resource_names.map_or(vec![None], |it| it.into_iter().map(Some).collect());
            for path in rule.resources.iter().flatten().filter(|it| *it != "secrets") {
                let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
                let rights =
                    rule.verbs.iter().flat_map(|verb| names.iter().map(move |name| (verb, name)));
                needed.extend(rights.map(|(verb, name)| {
                    let right = ResourceAttributes {
                        group: rule.api_groups.iter().flatten().next().cloned(),
                        resource: Some(resource.into()),
                        subresource: Some(subresource.into()),
                        verb: Some(verb.clone()),
                        name: name.clone(),
                        namespace: namespace.clone(),
                        ..Default::default()
                    };
                    (account, right)
                }));
            }
        }
    }
    needed
}

fn describe(account: &str, right: &ResourceAttributes) -> String {
    let parts = [&right.resource, &right.subresource, &right.name].into_iter().flatten();
    let object: Vec<_> = parts.filter(|it| !it.is_empty()).map(String::as_str).collect();
    format!("{account} cannot {} {}", right.verb.as_deref().unwrap_or_default(), object.join("/"))
}
