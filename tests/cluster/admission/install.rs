//! The chart and the plain YAML.

use muster::sandbox::{Tool, objects};

use crate::harness::*;

#[tokio::test]
async fn the_plain_yaml_is_the_chart_rendered() {
    let helm = Tool::Helm.path().await.must();
    let render = tokio::process::Command::new("manifests/render.sh")
        .env("HELM", helm)
        .env("KUBECONFIG", "/dev/null")
        .output();
    let render = render.await.must();
    assert!(render.status.success(), "{}", String::from_utf8_lossy(&render.stderr));
    let rendered = objects::from_yaml(&String::from_utf8_lossy(&render.stdout)).must();
    let stored = objects::from_yaml(include_str!("../../../manifests/muster.yaml")).must();
    assert!(rendered == stored, "run manifests/render.sh > manifests/muster.yaml");
}

#[tokio::test]
async fn the_plain_yaml_applies_without_a_warning() {
    let cluster = Cluster::start().await;
    let apply = ["apply", "-f", "manifests/muster.yaml"];
    assert_eq!(cluster.tool(Tool::Kubectl, cluster.admin(), &apply).await.must().1, "");
}
