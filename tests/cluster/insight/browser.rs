//! Headless Chromium, driven through chromedriver. Both must be on `PATH`.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster::sandbox::{Port, Process, http_get};
use serde_json::{Value, json};

use super::{request, send};
use crate::harness::*;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];
const WIDTH: u32 = 1360;

pub struct Browser {
    _driver: Process,
    port: Port,
    session: String,
    site: String,
}

impl Browser {
    /// For the site at this address.
    pub async fn start(cluster: &Cluster, site: std::net::SocketAddr) -> Self {
        let find = |names: &[&str]| {
            let found = names.iter().find_map(|name| which::which(name).ok());
            found.expect("the dashboard's tests need chromium and chromedriver on PATH")
        };
        let (port, driver) = (Port::reserve().must(), find(&["chromedriver"]));
        let args = [format!("--port={}", port.address().port())];
        let mut driver = cluster.spawn(cluster.admin(), &driver, args).must();
        driver
            .wait_until(async || http_get(port.address(), "/status").await.map(drop))
            .await
            .must();

        let profile = cluster.write_file("chromium", "").must().with_extension("profile");
        let mut args = FLAGS.map(String::from).to_vec();
        args.push(format!("--user-data-dir={}", profile.display()));
        args.extend(rustix::process::geteuid().is_root().then(|| "--no-sandbox".into()));
        let capabilities = json!({"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"binary": find(&["chromium", "chromium-browser", "google-chrome"]), "args": args},
            "goog:loggingPrefs": {"browser": "WARNING"},
            "timeouts": {"script": 120_000},
        }}});
        let mut browser =
            Self { _driver: driver, port, session: String::new(), site: format!("http://{site}/") };
        let session = browser.post("", capabilities).await;
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser.resize(900).await;
        browser
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        let path = format!("/session{}{path}", self.session);
        let (status, mut reply) =
            send(request("POST", self.port.address(), &path), &body.to_string()).await;
        assert_eq!(status, 200, "{path}: {reply}");
        reply["value"].take()
    }

    async fn devtools(&self, command: &str, params: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": params})).await
    }

    async fn resize(&self, height: u64) {
        let size =
            json!({"width": WIDTH, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.devtools("Emulation.setDeviceMetricsOverride", size).await;
    }

    /// Loads the page afresh at this view, such as `nodes?state=Ready`.
    pub async fn open(&self, view: &str) {
        self.leave().await;
        self.post("/url", json!({"url": format!("{}#/{view}", self.site)})).await;
    }

    pub async fn leave(&self) {
        self.post("/url", json!({"url": "about:blank"})).await;
    }

    /// The value of a JavaScript expression, awaited if it is a promise.
    pub async fn eval(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({"script": format!("return {expression}"), "args": []}))
            .await
    }

    /// Waits until the page's text has each phrase.
    pub async fn shows(&self, phrases: &[&str]) {
        eventually(&format!("the page to show {phrases:?}"), async || {
            let text = self.eval(r"document.body.innerText.replace(/\s+/g, ' ')").await;
            ensure(phrases.iter().all(|phrase| text.as_str().unwrap().contains(phrase)), &text)
        })
        .await;
    }

    pub async fn click(&self, selector: &str) {
        let found =
            self.post("/element", json!({"using": "css selector", "value": selector})).await;
        let element = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.post(&format!("/element/{element}/click"), json!({})).await;
    }

    pub async fn press(&self, keys: &str) {
        let strokes = keys
            .chars()
            .flat_map(|key| ["keyDown", "keyUp"].map(|it| json!({"type": it, "value": key})));
        let keyboard =
            json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Value>()});
        self.post("/actions", json!({"actions": [keyboard]})).await;
    }

    /// Script errors, failed requests and refusals by the content security policy, since last asked.
    pub async fn complaints(&self) -> Value {
        self.post("/se/log", json!({"type": "browser"})).await
    }

    /// If `MUSTER_SCREENSHOTS` names a directory, saves the whole page there, light and dark.
    pub async fn photograph(&self, name: &str) {
        let Some(directory) = std::env::var_os("MUSTER_SCREENSHOTS") else { return };
        let height = self.eval("document.body.scrollHeight").await.as_u64().unwrap();
        self.resize(height.clamp(400, 1500)).await;
        for scheme in ["dark", "light"] {
            let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
            self.devtools("Emulation.setEmulatedMedia", media).await;
            let picture = self.devtools("Page.captureScreenshot", json!({})).await;
            let png = BASE64_STANDARD.decode(picture["data"].as_str().unwrap()).must();
            std::fs::write(Path::new(&directory).join(format!("{name}-{scheme}.png")), png).must();
        }
        self.resize(900).await;
    }
}
