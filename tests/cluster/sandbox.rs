//! `muster sandbox` and its demo.

use muster::sandbox::Tool;

use crate::harness::*;

#[tokio::test]
async fn the_control_plane_knows_its_users_and_survives_a_restart() {
    let mut cluster = Cluster::with_controllers().await;
    let alice = cluster.tenant("alice", &["analysts", "staff"], "team").await;
    let (who, _) = cluster.tool(Tool::Kubectl, &alice, &["auth", "whoami"]).await.must();
    assert!(who.contains("alice") && who.contains("analysts staff"), "{who}");
    let refused = cluster.tool(Tool::Kubectl, &alice, &["get", "nodes"]).await.unwrap_err();
    assert!(refused.to_string().contains("forbidden"), "{refused}");

    cluster.restart_api_server().await.must();
    let account = cluster.service_account("team", "default").await.must();
    let (who, _) = cluster.tool(Tool::Kubectl, &account, &["auth", "whoami"]).await.must();
    assert!(who.contains("system:serviceaccount:team:default"), "{who}");
}
