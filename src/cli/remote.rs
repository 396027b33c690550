//! The flags that say where the running scheduler is.

use std::path::PathBuf;

use http::Uri;

use crate::cluster::{ConnectError, find};
use crate::model::Text;
use crate::remote::{Address, Remote};

#[derive(clap::Args)]
#[command(next_help_heading = "Finding the scheduler")]
pub struct RemoteArgs {
    /// The kubeconfig to use [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Ask as this user, as kubectl's --as does.
    #[arg(long = "as", global = true, value_name = "USER", conflicts_with = "server")]
    user: Option<String>,
    /// A group of that user. It may be repeated.
    #[arg(long = "as-group", global = true, value_name = "GROUP", requires = "user")]
    groups: Vec<String>,
    /// The scheduler's API, such as http://127.0.0.1:9080. The cluster is then not asked.
    #[arg(long, global = true, env = "MUSTER_SERVER", value_name = "URL", value_parser = server)]
    server: Option<Uri>,
    /// The namespace that Muster is installed in.
    #[arg(
        long,
        global = true,
        env = "MUSTER_NAMESPACE",
        default_value = "muster",
        value_name = "NAME"
    )]
    muster_namespace: String,
    /// The scheduler's --config-map, which is also the name of its Lease.
    #[arg(long, global = true, default_value = "muster", value_name = "NAME")]
    config_map: String,
}

fn server(text: &str) -> Result<Uri, &'static str> {
    let url = text.trim().parse().ok().filter(|url: &Uri| url.host().is_some());
    let url = url.filter(|url| url.scheme_str().is_none_or(|scheme| scheme == "http"));
    url.ok_or("it must be an http:// address, such as http://127.0.0.1:9080")
}

impl RemoteArgs {
    pub async fn connect(&self, namespace: Option<&Text>) -> Result<Remote, ConnectError> {
        let address = match &self.server {
            Some(url) => Address::Server(url.clone()),
            None => {
                let mut config = find(self.kubeconfig.as_deref()).await?;
                if self.user.is_some() {
                    config.auth_info.impersonate.clone_from(&self.user);
                    config.auth_info.impersonate_groups = Some(self.groups.clone());
                }
                Address::Cluster {
                    url: config.cluster_url.clone(),
                    client: crate::cluster::client(&config)?,
                    namespace: self.muster_namespace.clone(),
                    lease: self.config_map.clone(),
                }
            }
        };
        Ok(Remote::new(address, namespace.cloned()))
    }
}

/// A path with a query. Parameters with no value are left out.
pub fn with_query(path: &str, parameters: impl serde::Serialize) -> String {
    format!("{path}?{}", serde_urlencoded::to_string(parameters).expect("parameters are flat"))
}
