//! The dashboard where things end, fail over, fill up or are small, through `muster dashboard`.

use muster::model::keys;
use muster::sandbox::Muster;
use rustix::process::Signal;
use serde_json::json;

use super::browser::{Browser, ENTER};
use super::{assert_has, dashboard_as, muster, until_shown};
use crate::harness::*;

const QUEUES: &str = "
partitions:
  - name: default
    queues:
      - name: root
        submitacl: '*'
        queues:
          - {name: ml, resources: {max: {pods: 4}}}
          - {name: etl, resources: {max: {vcore: 5}}}
          - {name: default}
";
const LONG_NAME: &str =
    "a-pod-with-a-name-as-long-as-those-that-spark-gives-to-its-executors-0123456789abcdef-exec-1";

#[tokio::test]
async fn the_dashboard_keeps_up_with_what_happens() {
    let cluster = Cluster::start().await.with_kubelets().await;
    let mut running = cluster.start_muster(QUEUES).await;
    cluster.create(node("n-0").cpu("16").resource("nvidia.com/gpu", "4")).await;
    until_shown(&cluster, cluster.admin(), &["queues"], &["etl"]).await;
    let (_dashboard, port) = dashboard_as(&cluster, cluster.admin(), &[]).await;
    let browser = Browser::start(&cluster, port.address()).await;

    work_that_runs_in_part(&cluster, &browser).await;
    a_long_line(&cluster, &browser).await;
    moving_about(&cluster, &browser).await;
    an_end(&cluster, &browser).await;
    nodes(&cluster, &browser).await;
    assert_eq!(browser.complaints().await, json!([]));
    on_a_phone(&browser).await;
    outages(&cluster, &browser, &mut running).await;
}

async fn holds(browser: &Browser, expression: &str) {
    eventually(expression, async || {
        let value = browser.eval(expression).await;
        ensure(value == true, value)
    })
    .await;
}

async fn work_that_runs_in_part(cluster: &Cluster, browser: &Browser) {
    let member = |index| pod(&format!("sweep-{index}")).app("sweep").queue("root.ml").cpu("100m");
    cluster.create_all((0..10).map(member)).await;
    cluster.create(node("n-1").resource("amd.com/gpu", "2")).await;
    browser.open("").await;
    browser
        .shows(&["Waiting 1", "Running 4 of 10", "amd.com/gpu 0 of 2", "nvidia.com/gpu 0 of 4"])
        .await;
    browser.open("queue?path=root.ML").await;
    browser.shows(&["4 of 4 +6", "Largest applications", "Users User Applications Used"]).await;
    browser.photograph("busy-queue").await;
    assert_has(&muster(cluster, &["nodes"]).await, &["AMD.COM/GPU NVIDIA.COM/GPU"]);
    assert_has(&muster(cluster, &["queues"]).await, &["100% 0.4 cpu, 4 pods"]);
}

async fn a_long_line(cluster: &Cluster, browser: &Browser) {
    let spark = |name: &str, cpu| {
        let labels = json!({"spark-app-selector": format!("spark-{:032x}", fastrand::u128(..)), "spark-app-name": name});
        pod(&format!("{name}-driver"))
            .merge(json!({"metadata": {"labels": labels}}))
            .queue("root.etl")
            .cpu(cpu)
    };
    cluster.create(spark("rollup", "4250m").renamed(LONG_NAME)).await;
    cluster.create_all((1..=87).map(|place| spark(&format!("report{place:02}"), "1"))).await;
    cluster.waits("report87-driver", "Queued").await;
    browser.open("application?namespace=default&name=report87").await;
    browser.shows(&["number 87 of 87", "behind default/report01", "those ahead need 86 cpu"]).await;
    holds(browser, r"new Set(document.body.innerText.match(/short by \w+/g)).size == 1").await;
    browser.click("dd a").await;
    browser.shows(&["Application default/report01 is waiting"]).await;

    let id = cluster
        .kubectl(&[
            "get",
            "pod",
            "report05-driver",
            "-o",
            "jsonpath={.metadata.labels.spark-app-selector}",
        ])
        .await;
    for search in ["report05", "report05-driver", &format!("default/{id}")] {
        browser.open("applications").await;
        browser.shows(&["89 applications"]).await;
        browser.press(&format!("/{search}{ENTER}")).await;
        browser.shows(&["Application default/report05 is waiting"]).await;
    }
}

async fn moving_about(cluster: &Cluster, browser: &Browser) {
    browser.open("applications").await;
    browser.shows(&["report30"]).await;
    let link = "[...document.querySelectorAll('tbody a')].find(it => it.textContent == 'report30')";
    browser.eval(&format!("{link}.focus()")).await;
    cluster.delete("report02-driver").await;
    browser.shows(&["88 applications"]).await;
    assert_eq!(browser.eval("document.activeElement.textContent").await, "report30");
    let top = browser.eval("Math.round(scrollY)").await;
    assert!(top.as_u64().unwrap() > 500, "{top}");
    browser.press(ENTER).await;
    browser.shows(&["Application default/report30"]).await;
    browser.eval("history.back()").await;
    holds(browser, &format!("Math.round(scrollY) == {top}")).await;
}

async fn an_end(cluster: &Cluster, browser: &Browser) {
    browser.open("application?namespace=default&name=rollup").await;
    browser.shows(&["is running", LONG_NAME, "4.25 cpu"]).await;
    holds(
        browser,
        "[...document.querySelectorAll('td a')].every(it => it.scrollWidth <= it.clientWidth)",
    )
    .await;
    holds(browser, r"/\d\d:\d\d:\d\d [A-Z]/.test(document.querySelector('.timeline').innerText)")
        .await;
    cluster.finish(LONG_NAME, 3).await;
    browser.shows(&["rollup Failed", "exited with code 3"]).await;
    for (view, phrase) in [
        ("history", "2 ended applications"),
        ("applications?search=rollup", "Failed"),
        ("usage", "root.etl"),
    ] {
        browser.open(view).await;
        browser.shows(&[phrase]).await;
        browser.photograph(view.split('?').next().unwrap()).await;
    }
}

async fn nodes(cluster: &Cluster, browser: &Browser) {
    let on =
        |name: &str, node: &str| pod(name).spec(json!({"nodeSelector": {keys::HOSTNAME: node}}));
    cluster.create(on("busy", "n-1").cpu("2")).await;
    cluster.reaches("busy", Phase::Running).await;
    cluster.create_all([on("large", "n-1").cpu("4"), on("small", "n-1").cpu("1")]).await;
    browser.open("node?name=n-1").await;
    browser.shows(&["default large Reserved for an application that waits"]).await;

    cluster.create(on("faulty", "n-0").app("faulty")).await;
    cluster.reaches("faulty", Phase::Running).await;
    for index in 0..3 {
        cluster.create(on(&format!("faulty-{index}"), "n-0").app("faulty")).await;
        cluster.finish(&format!("faulty-{index}"), 1).await;
    }
    browser.open("nodes").await;
    browser.shows(&["n-0 Partly excluded"]).await;
}

async fn on_a_phone(browser: &Browser) {
    browser.open("applications?queue=etl").await;
    browser.narrow_to(390.0).await;
    holds(browser, "Math.abs(innerWidth - 390) < 10").await;
    browser.shows(&["Queued", "waiting for"]).await;
    browser.photograph("phone").await;
    holds(browser, "document.querySelector('header').offsetHeight < 100").await;
    holds(browser, "[...document.querySelectorAll('td, header nav a')].every(it => it.getBoundingClientRect().right <= innerWidth)").await;
}

async fn outages(cluster: &Cluster, browser: &Browser, running: &mut Muster) {
    let mut standby = Muster::spawn_scheduler(cluster, muster_binary(), &[]).await.must();
    standby.ready().await.must();
    browser.open("queues").await;
    browser.shows(&["Live"]).await;
    running.scheduler.process.signal(Signal::STOP);
    browser.shows(&["Out of date since", "etl"]).await;
    answer(&standby, "status", |it| it["role"] == "leader").await;
    running.scheduler.process.signal(Signal::CONT);
    answer(&running.scheduler, "status", |it| it["role"] == "standby").await;
    cluster.configure("queues.yaml", &QUEUES.replace("name: default}", "name: fresh}")).await;
    browser.shows(&["Live", "fresh"]).await;
}
