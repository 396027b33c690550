//! Who a client is.

use std::path::{Path, PathBuf};

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde_json::{Value, json};

use super::Result;
use super::scratch::Scratch;

/// One user's way into a sandbox.
#[derive(Clone)]
pub struct Identity {
    kubeconfig: PathBuf,
    config: Config,
    client: Client,
}

impl Identity {
    /// `cluster` and `user` are those entries of a kubeconfig.
    pub(super) async fn new(scratch: &Scratch, cluster: &Value, user: Value) -> Result<Self> {
        let name = "muster-sandbox";
        let contents = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        });
        let kubeconfig = scratch.write("kubeconfig", &format!("{contents:#}\n"))?;
        let parsed: Kubeconfig = serde_json::from_value(contents)?;
        let mut config =
            Config::from_custom_kubeconfig(parsed, &KubeConfigOptions::default()).await?;
        config.proxy_url = None;
        Ok(Self { kubeconfig, client: config.clone().try_into()?, config })
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// For building a client of another kind.
    pub fn config(&self) -> Config {
        self.config.clone()
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }
}
