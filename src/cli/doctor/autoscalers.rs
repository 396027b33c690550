//! Whether the autoscalers that run in the cluster will buy nodes for Muster's pods.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Container;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, ResourceExt};

use super::{Checked, Finding, Install, fault};

pub async fn check(install: &Install) -> Checked {
    let mut sound = Vec::new();
    let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("karpenter.sh", "v1", "NodePool"));
    let pools = Api::<DynamicObject>::all_with(install.client.clone(), &kind);
    match pools.list_metadata(&ListParams::default().limit(1)).await {
        Ok(pools) if pools.items.is_empty() => {
            return fault("Karpenter is installed, and has no NodePool", "Create a NodePool.");
        }
        Ok(_) => sound.push("Karpenter".to_owned()),
        Err(kube::Error::Api(status)) if status.code == 404 => {}
        Err(error) => return Err(error),
    }
    let deployments =
        Api::<Deployment>::all(install.client.clone()).list(&ListParams::default()).await?;
    for deployment in deployments {
        let name =
            format!("{}/{}", deployment.namespace().unwrap_or_default(), deployment.name_any());
        let pod = deployment.spec.and_then(|spec| spec.template.spec).unwrap_or_default();
        let is_autoscaler = |it: &&Container| {
            it.image.as_ref().is_some_and(|image| {
                image.contains("cluster-autoscaler") && !image.contains("operator")
            })
        };
        let Some(container) = pod.containers.iter().find(is_autoscaler) else { continue };
        let (own, allowed) =
            (&install.args.scheduler_name, flag(container, "allowed-scheduler-names"));
        if !allowed.is_empty() && !allowed.contains(&own.as_str()) {
            let found =
                format!("Cluster Autoscaler ({name}) buys nodes only for {}", allowed.join(", "));
            return fault(found, format!("Add {own} to its --allowed-scheduler-names."));
        }
        if flag(container, "bypassed-scheduler-names").contains(&own.as_str()) {
            let found = format!(
                "Cluster Autoscaler ({name}) buys nodes for Muster's pods that have no quota"
            );
            return fault(found, format!("Take {own} out of its --bypassed-scheduler-names."));
        }
        sound.push(format!("Cluster Autoscaler ({name})"));
    }
    Ok(Finding::Sound(match sound.is_empty() {
        true => {
            "none runs in the cluster; one that your provider manages cannot be checked from here"
                .into()
        }
        false => format!("{} will see Muster's pods", sound.join(" and ")),
    }))
}

/// The values of a flag that takes a list, as `--name=a,b` or `--name a,b`.
fn flag<'a>(container: &'a Container, name: &str) -> Vec<&'a str> {
    let arguments = container.command.iter().chain(&container.args).flatten();
    let words: Vec<_> = arguments.flat_map(|it| it.splitn(2, '=')).collect();
    let stated = words.windows(2).filter(|pair| pair[0].strip_prefix("--") == Some(name));
    stated.flat_map(|pair| pair[1].split(',')).filter(|it| !it.is_empty()).collect()
}
