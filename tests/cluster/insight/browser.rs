//! Headless Firefox, driven through geckodriver. Both are installed on first use.

use std::cell::RefCell;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use muster::sandbox::{Port, Process, Tool, http_get};
use serde_json::{Value, json};

use super::{request, send};
use crate::harness::*;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
const WIDTH: u32 = 1360;

/// Run with the browser's own rights, it takes what pages have logged, but for mere information.
const TAKE_COMPLAINTS: &str = "
    const logged = Services.console.getMessageArray().filter(it => it instanceof Ci.nsIScriptError);
    Services.console.reset();
    const ours = it => it.sourceName.startsWith(arguments[0]) && !(it.flags & it.infoFlag);
    return logged.filter(ours).map(it => it.message)";
const FAILED_REQUESTS: &str = "performance.getEntriesByType('resource')
    .filter(it => it.responseStatus >= 400).map(it => `${it.responseStatus} ${it.name}`)";

/// Preferences under which the browser reaches nothing but loopback.
fn offline(dead_end: &Port) -> Value {
    let (host, port) = (dead_end.address().ip(), dead_end.address().port());
    json!({
        // No name is looked up, and all but loopback goes to a proxy that does not exist.
        "network.dns.disabled": true,
        "network.trr.mode": 5,
        "network.proxy.type": 1,
        "network.proxy.http": host,
        "network.proxy.http_port": port,
        "network.proxy.ssl": host,
        "network.proxy.ssl_port": port,
        "network.proxy.allow_bypass": false,
        "network.proxy.failover_direct": false,
        // Its background requests.
        "app.normandy.enabled": false,
        "app.update.disabledForTesting": true,
        "browser.newtabpage.enabled": false,
        "browser.region.network.url": "",
        "browser.safebrowsing.malware.enabled": false,
        "browser.safebrowsing.phishing.enabled": false,
        "browser.search.update": false,
        "datareporting.healthreport.uploadEnabled": false,
        "datareporting.usage.uploadEnabled": false,
        "dom.push.connection.enabled": false,
        "extensions.getAddons.cache.enabled": false,
        "extensions.systemAddon.update.enabled": false,
        "extensions.update.enabled": false,
        "media.gmp-manager.updateEnabled": false,
        "network.captive-portal-service.enabled": false,
        "network.connectivity-service.enabled": false,
        "network.prefetch-next": false,
    })
}

pub struct Browser {
    _driver: Process,
    port: Port,
    /// Those of the browser's own services, and of its proxy.
    _other_ports: [Port; 3],
    session: String,
    site: String,
    /// Those of the pages that have been left.
    failed_requests: RefCell<Vec<Value>>,
}

impl Browser {
    /// For the site at this address.
    pub async fn start(cluster: &Cluster, site: std::net::SocketAddr) -> Self {
        let (firefox, driver) =
            (Tool::Firefox.path().await.must(), Tool::Geckodriver.path().await.must());
        // Firefox looks for GTK only where the system keeps it, unless it is told.
        let libraries = driver.ancestors().nth(2).unwrap().join("lib");
        let [port, marionette, websocket, dead_end] = [(); 4].map(|()| Port::reserve().must());
        let args = [
            format!("LD_LIBRARY_PATH={}", libraries.display()),
            "DBUS_SYSTEM_BUS_ADDRESS=disabled:".into(),
            "DBUS_SESSION_BUS_ADDRESS=disabled:".into(),
            driver.display().to_string(),
            "--allow-system-access".into(),
            format!("--port={}", port.address().port()),
            format!("--marionette-port={}", marionette.address().port()),
            format!("--websocket-port={}", websocket.address().port()),
        ];
        let mut driver = cluster.spawn(cluster.admin(), Path::new("env"), args).must();
        driver
            .wait_until(async || http_get(port.address(), "/status").await.map(drop))
            .await
            .must();

        let mut preferences = offline(&dead_end);
        // Or a page that is being left has its last script cut short, which is logged as its fault.
        preferences["dom.abort_script_on_child_shutdown"] = json!(false);
        let capabilities = json!({"capabilities": {"alwaysMatch": {
            "moz:firefoxOptions": {
                "binary": firefox,
                "args": ["--headless"],
                "prefs": preferences,
            },
            "timeouts": {"script": 120_000},
        }}});
        let mut browser = Self {
            _driver: driver,
            port,
            _other_ports: [marionette, websocket, dead_end],
            session: String::new(),
            site: format!("http://{site}/"),
            failed_requests: RefCell::default(),
        };
        let session = browser.post("", capabilities).await;
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser.resize(900).await;
        browser
    }

    async fn call(&self, method: &str, path: &str, body: &str) -> Value {
        let path = format!("/session{}{path}", self.session);
        let (status, mut reply) = send(request(method, self.port.address(), &path), body).await;
        assert_eq!(status, 200, "{path}: {reply}");
        reply["value"].take()
    }

    async fn post(&self, path: &str, body: Value) -> Value {
        self.call("POST", path, &body.to_string()).await
    }

    /// Runs a script in the browser itself, and not in the page.
    async fn privileged(&self, script: &str, argument: Value) -> Value {
        self.post("/moz/context", json!({"context": "chrome"})).await;
        let value = self.post("/execute/sync", json!({"script": script, "args": [argument]})).await;
        self.post("/moz/context", json!({"context": "content"})).await;
        value
    }

    /// Gives the page this height.
    async fn resize(&self, height: u64) {
        let toolbars = self.eval("window.outerHeight - window.innerHeight").await.as_u64().unwrap();
        self.post("/window/rect", json!({"width": WIDTH, "height": height + toolbars})).await;
    }

    /// Gives the page this width, which a window cannot have, by zooming in.
    pub async fn narrow_to(&self, width: f64) {
        let zoom = "gBrowser.selectedBrowser.fullZoom = arguments[0]";
        self.privileged(zoom, json!(f64::from(WIDTH) / width)).await;
    }

    /// Loads the page afresh at this view, such as `nodes?state=Ready`.
    pub async fn open(&self, view: &str) {
        self.leave().await;
        self.post("/url", json!({"url": format!("{}#/{view}", self.site)})).await;
    }

    pub async fn leave(&self) {
        let failed = self.eval(FAILED_REQUESTS).await;
        self.failed_requests.borrow_mut().extend_from_slice(failed.as_array().unwrap());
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
    /// It leaves the page.
    pub async fn complaints(&self) -> Value {
        self.leave().await;
        let mut complaints = self.privileged(TAKE_COMPLAINTS, json!(self.site)).await;
        complaints.as_array_mut().unwrap().extend(self.failed_requests.take());
        complaints
    }

    /// If `MUSTER_SCREENSHOTS` names a directory, saves the whole page there, light and dark.
    pub async fn photograph(&self, name: &str) {
        let Some(directory) = std::env::var_os("MUSTER_SCREENSHOTS") else { return };
        let height = self.eval("document.body.scrollHeight").await.as_u64().unwrap();
        self.resize(height.clamp(400, 1500)).await;
        for (scheme, number) in [("dark", 0), ("light", 1)] {
            let prefer = "Services.prefs.setIntPref('layout.css.prefers-color-scheme.content-override', arguments[0])";
            self.privileged(prefer, json!(number)).await;
            let picture = self.call("GET", "/screenshot", "").await;
            let png = BASE64_STANDARD.decode(picture.as_str().unwrap()).must();
            std::fs::write(Path::new(&directory).join(format!("{name}-{scheme}.png")), png).must();
        }
        self.resize(900).await;
    }
}
