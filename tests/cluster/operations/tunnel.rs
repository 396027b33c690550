//! Every connection to the API server goes through the proxy that the user has named.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use muster::sandbox::Muster;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::harness::*;

/// Takes each CONNECT that has the password to the test's API server, whatever it names.
async fn serve(listener: TcpListener, server: String, tunnels: Arc<AtomicUsize>) {
    let mut open = JoinSet::new();
    loop {
        let (mut client, mut head) =
            (BufReader::new(listener.accept().await.must().0), String::new());
        while client.read_line(&mut head).await.must() > "\r\n".len() {}
        assert!(head.starts_with("CONNECT ") && head.contains("dTpwQHNz"), "{head}");
        tunnels.fetch_add(1, Ordering::Relaxed);
        let mut server = TcpStream::connect(&server).await.must();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.must();
        open.spawn(async move { copy_bidirectional(&mut client, &mut server).await });
    }
}

#[tokio::test]
async fn the_scheduler_and_the_commands_work_behind_a_proxy() {
    let cluster = Cluster::start().await;
    Muster::install(&cluster, None, &[]).await.must();
    let (listener, tunnels) = (TcpListener::bind("127.0.0.1:0").await.must(), Arc::default());
    let proxy = format!("http://u:p%40ss@{}", listener.local_addr().must());
    let server = cluster.admin().config().cluster_url.authority().unwrap().to_string();
    let _proxy =
        AbortOnDropHandle::new(tokio::spawn(serve(listener, server, Arc::clone(&tunnels))));

    // Nothing listens there, so only the proxy leads to the cluster.
    let unused = muster::sandbox::Port::reserve().must();
    let kubeconfig = std::fs::read_to_string(cluster.admin().kubeconfig()).must();
    let mut kubeconfig: Value = serde_json::from_str(&kubeconfig).must();
    kubeconfig["clusters"][0]["cluster"]["server"] = format!("https://{unused}").into();
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = proxy.as_str().into();
    let file = cluster.write_file("proxied", &kubeconfig.to_string()).must();
    let flag = format!("--kubeconfig={}", file.display());
    let _scheduler = cluster.start_scheduler(cluster.admin(), &[&flag]).await;
    cluster.create(node("n")).await;
    cluster.create(pod("p")).await;
    cluster.bound("p").await;
    let (said, _) = cluster.run(cluster.admin(), muster_binary(), ["queues", &flag]).await.must();
    assert!(said.contains("default"), "{said}");

    // As with kubectl, the environment's proxy is not for a cluster on this machine.
    let args =
        [&format!("HTTPS_PROXY=http://{unused}"), muster_binary().to_str().unwrap(), "queues"];
    cluster.run(cluster.admin(), Path::new("env"), args).await.must();
    assert!(tunnels.load(Ordering::Relaxed) >= 3);
}
