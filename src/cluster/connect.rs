//! Finding the cluster.

use std::path::{Path, PathBuf};

use kube::config::{InferConfigError, KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use super::proxy;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot use the kubeconfig {}: {cause}", path.display())]
    Kubeconfig { path: PathBuf, cause: Box<KubeconfigError> },
    #[error("found no cluster; pass --kubeconfig or set KUBECONFIG ({0})")]
    NoCluster(#[from] InferConfigError),
    #[error("cannot make a client for the cluster: {0}")]
    Client(#[from] kube::Error),
}

/// A client for `kubeconfig`, else for `$KUBECONFIG` or `~/.kube/config`, else for the pod's own
/// service account. It makes no request yet.
pub async fn connect(kubeconfig: Option<&Path>) -> Result<Client, ConnectError> {
    Ok(find(kubeconfig).await?.try_into()?)
}

/// The settings that [`connect`] makes its client from.
pub async fn find(kubeconfig: Option<&Path>) -> Result<Config, ConnectError> {
    let mut config = read(kubeconfig).await?;
    proxy::spare_loopback(&mut config);
    Ok(config)
}

async fn read(kubeconfig: Option<&Path>) -> Result<Config, ConnectError> {
    let Some(path) = kubeconfig else { return Ok(Config::infer().await?) };
    let unusable = |cause| ConnectError::Kubeconfig { path: path.into(), cause: Box::new(cause) };
    let file = Kubeconfig::read_from(path).map_err(unusable)?;
    Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.map_err(unusable)
}
