//! What admission does with a pod that asks for Muster, and with a placeholder. Both are dry runs.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Pod};
use kube::api::PostParams;
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::{Checked, Finding, Install, fault, leader};
use crate::cluster::trial_pod;
use crate::config::{Config, SETTINGS_KEY};
use crate::model::keys;

const WEBHOOK_FAILED: &str = "failed calling webhook";

pub async fn check_webhook(install: &Install) -> Checked {
    let mut pod = placeholder(install).await;
    pod["spec"]["schedulerName"] = Value::Null;
    pod["metadata"]["annotations"] = json!({keys::SCHEDULE: "true"});
    let (namespace, wanted) = (install.trial_namespace(), &install.args.scheduler_name);
    match dry_run(install, pod).await? {
        Ok(pod)
            if pod.annotations().contains_key(keys::USER_INFO) && scheduler_of(&pod) == wanted =>
        {
            Ok(Finding::Sound(format!("it gives Muster a pod in {namespace} that asks for it")))
        }
        Ok(pod) => fault(
            format!("a pod in {namespace} that asks for Muster goes to {}", scheduler_of(&pod)),
            "Install the chart, take the namespace out of webhook.excludedNamespaces, or pass --scheduler-name.",
        ),
        Err(refusal) if refusal.contains(WEBHOOK_FAILED) && refusal.contains(".muster.dev") => {
            fault(refusal, leader::remedy(install, "webhook").await)
        }
        Err(refusal) => fault(
            format!("its trial pod was refused: {refusal}"),
            "Mend what the next check finds, or pass another --namespace.",
        ),
    }
}

pub async fn check_placeholder(install: &Install) -> Checked {
    let namespace = install.trial_namespace();
    let Err(refusal) = dry_run(install, placeholder(install).await).await? else {
        return Ok(Finding::Sound(format!("one is admitted in {namespace}")));
    };
    let remedy = if refusal.contains("exceeded quota") {
        "Raise the ResourceQuota, or try again once it has room."
    } else if refusal.contains(WEBHOOK_FAILED) {
        "Mend that webhook."
    } else {
        "Set placeholders.image in settings.yaml to a pause image that the cluster allows, or exempt \
         pods labelled muster.dev/placeholder from that rule."
    };
    fault(refusal, remedy)
}

fn scheduler_of(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.scheduler_name.as_deref()).unwrap_or_default()
}

/// Whoever may not read the settings or the namespace gets one with the defaults.
async fn placeholder(install: &Install) -> Value {
    let maps = Api::<ConfigMap>::namespaced(install.client.clone(), &install.args.muster_namespace);
    let data =
        maps.get(&install.args.config_map).await.ok().and_then(|map| map.data).unwrap_or_default();
    let config =
        Config::parse(None, data.get(SETTINGS_KEY).map(String::as_str)).unwrap_or_default();
    let namespace =
        Api::<Namespace>::all(install.client.clone()).get(install.trial_namespace()).await;
    let is_given_user = namespace.is_ok_and(|it| it.annotations().contains_key(keys::UID_RANGE));
    trial_pod(&config.settings.placeholders.image, is_given_user)
}

/// The pod as admitted, or why it was not. The outer error is for a caller who may not try.
async fn dry_run(install: &Install, pod: Value) -> Result<Result<Pod, String>, kube::Error> {
    let pod = serde_json::from_value(pod).map_err(kube::Error::SerdeError)?;
    let pods = Api::<Pod>::namespaced(install.client.clone(), install.trial_namespace());
    match pods.create(&PostParams { dry_run: true, ..PostParams::default() }, &pod).await {
        Err(kube::Error::Api(status)) if !status.message.contains("\" cannot create ") => {
            Ok(Err(status.message))
        }
        outcome => outcome.map(Ok),
    }
}
