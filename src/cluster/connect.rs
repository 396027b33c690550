//! Finding the cluster.

use std::path::{Path, PathBuf};

use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::Client as Pool;
use hyper_util::client::legacy::connect::Connect;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::retry::RetryPolicy;
use kube::client::{Body, ConfigExt};
use kube::config::{InferConfigError, KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use tower::retry::RetryLayer;
use tower::{BoxError, ServiceBuilder};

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
    Ok(client(&find(kubeconfig).await?)?)
}

/// kube's stock client leaves Nagle's algorithm on, which delays the first request of each
/// connection by 40 ms.
pub fn client(config: &Config) -> Result<Client, kube::Error> {
    let tls = config.rustls_https_connector_with_connector(proxy::sockets(config)?)?;
    let mut connector = TimeoutConnector::new(tls);
    connector.set_connect_timeout(config.connect_timeout);
    connector.set_write_timeout(config.write_timeout);
    let pool = Pool::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
    client_over(config, pool, Some(RetryPolicy::server_retry()))
}

pub(super) fn client_over(
    config: &Config,
    pool: Pool<impl Connect + Clone + Send + Sync + 'static, Body>,
    retries: Option<RetryPolicy>,
) -> Result<Client, kube::Error> {
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(retries.map(RetryLayer::new))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, &config.default_namespace))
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_server_that_accepts_and_stays_silent_is_given_up_on() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("https://{}", silent.local_addr().unwrap());
        let mut config = Config::new(url.parse().unwrap());
        (config.root_cert, config.connect_timeout) =
            (Some(Vec::new()), Some(Duration::from_millis(50)));
        assert!(client(&config).unwrap().apiserver_version().await.is_err());
    }
}
