//! Certificates that change while pods are being created.

use std::cell::Cell;
use std::net::SocketAddr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::*;

const EXPIRY: &str = "muster_webhook_certificate_expiry_timestamp_seconds";
const HOST: &str = "muster-webhook.muster.svc";

/// Applies the manifest with its Service leading to a port on this machine, so that the API
/// server checks the certificate's name and keeps its connections as it does in a real cluster.
async fn install(cluster: &Cluster, port: u16, ca: Option<&str>) -> Identity {
    for mut object in objects::from_yaml(include_str!("../../../manifests/muster.yaml")).must() {
        if object["kind"] == "Service" {
            object["spec"] = json!({"type": "ExternalName", "externalName": "127.0.0.1"});
        }
        for entry in object.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten()
        {
            entry["clientConfig"]["service"]["port"] = json!(port);
            if let Some(ca) = ca {
                entry["clientConfig"]["caBundle"] = json!(BASE64_STANDARD.encode(ca));
            }
        }
        cluster.apply(object).await;
    }
    cluster.service_account("muster", "muster-webhook").await.must()
}

/// Plays kube-proxy: each new connection goes to the next of `endpoints`.
async fn balance(listener: TcpListener, endpoints: watch::Receiver<[SocketAddr; 2]>) {
    for turn in (0..2).cycle() {
        let (mut caller, _) = listener.accept().await.must();
        let endpoint = endpoints.borrow()[turn];
        tokio::spawn(async move {
            let mut replica = TcpStream::connect(endpoint).await?;
            tokio::io::copy_bidirectional(&mut caller, &mut replica).await
        });
    }
}

async fn switches_certificate(replicas: &[Service], from: u64) -> u64 {
    eventually("every replica to serve the same new certificate", async || {
        let (one, other) = (metric(&replicas[0], EXPIRY).await, metric(&replicas[1], EXPIRY).await);
        ensure(one == other && one > from, format!("they expire at {one} and {other}"))
            .map(|()| one)
    })
    .await
}

#[tokio::test]
async fn no_pod_fails_across_rotations_and_a_rolling_restart() {
    let cluster = Cluster::start().await;
    let listener = TcpListener::bind("127.0.0.1:0").await.must();
    let account = install(&cluster, listener.local_addr().must().port(), None).await;
    let args = ["--certificate-lifetime=60s", "--shutdown-delay=3s"];
    let start = || cluster.start_webhook(&account, &args);
    let mut replicas: [Service; 2] = tokio::join!(start(), start()).into();
    let endpoints = watch::Sender::new(replicas.each_ref().map(Service::address));
    tokio::spawn(balance(listener, endpoints.subscribe()));
    is_in_force(&cluster).await;

    let (created, done) = (Cell::new(0), Cell::new(false));
    let submit = async |stream: &str| {
        while !done.get() {
            let name = format!("{stream}-{}", created.replace(created.get() + 1));
            // A call that fails open shows as a pod with no submitter.
            let pod = if stream == "open" { pod(&name) } else { asking(&name) };
            assert_eq!(user(&cluster.create(pod).await).as_deref(), Some("admin"));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    let disturb = async {
        let first = switches_certificate(&replicas, 0).await;
        let renewed = switches_certificate(&replicas, first).await;
        for index in 0..2 {
            let mut old = std::mem::replace(&mut replicas[index], start().await);
            old.process.signal(Signal::TERM);
            endpoints.send_replace(replicas.each_ref().map(Service::address));
            assert!(old.process.ended().await.must().success());
        }
        let secret = "/api/v1/namespaces/muster/secrets/muster-webhook-certs";
        send(cluster.admin(), "DELETE", secret, &Value::Null).await.must();
        switches_certificate(&replicas, renewed).await;
        done.set(true);
    };
    tokio::join!(submit("open"), submit("closed"), disturb);
    for replica in &replicas {
        assert!(metric(replica, "muster_webhook_reviews_total").await > 0, "both took traffic");
    }
}

#[tokio::test]
async fn certificate_files_are_read_again_and_a_bad_pair_is_not_served() {
    let cluster = Cluster::start().await;
    let [first, second] = [2100, 2200].map(|year| {
        let mut params = rcgen::CertificateParams::new([HOST.into()]).must();
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        let key = rcgen::KeyPair::generate().must();
        (params.self_signed(&key).must().pem(), key.serialize_pem())
    });
    let certificate = cluster.write_file("tls.crt", &first.0).must();
    let key = cluster.write_file("tls.key", &first.1).must();
    let port = Port::reserve().must();
    let number = port.address().port();
    let account = install(&cluster, number, Some(&first.0)).await;
    let args = ["--tls-cert", certificate.to_str().unwrap(), "--tls-key", key.to_str().unwrap()];
    let mut webhook = Service::webhook_on(port, &cluster, muster_binary(), &account, &args).must();
    webhook.ready().await.must();
    is_in_force(&cluster).await;

    let expiry = metric(&webhook, EXPIRY).await;
    std::fs::write(&certificate, &second.0).must();
    eventually("the mismatch to be logged", async || {
        ensure(webhook.process.log().contains("keeping the earlier certificate"), "it is not")
    })
    .await;
    assert_eq!(metric(&webhook, EXPIRY).await, expiry);

    std::fs::write(&key, &second.1).must();
    install(&cluster, number, Some(&second.0)).await;
    eventually("the new pair", async || ensure(metric(&webhook, EXPIRY).await > expiry, "not yet"))
        .await;
    becomes_scheduled_by(&cluster, asking("after"), "muster").await;

    std::fs::write(&key, "junk").must();
    let any = "127.0.0.1:0";
    let args = [&["webhook", "--listen", any, "--metrics-addr", any], &args[..]].concat();
    assert_refused(cluster.run(&account, muster_binary(), args).await, "not a private key");
}
