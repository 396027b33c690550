//! Sockets to the API server, through the kubeconfig's `proxy-url` or `HTTPS_PROXY` if there is one.

use std::net::IpAddr;
use std::time::Duration;

use http::Uri;
use hyper_rustls::MaybeHttpsStream;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use kube::Config;
use kube::client::ConfigExt;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) type Sockets = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// As for kubectl, the environment's proxy is not for a cluster on this machine.
pub fn spare_loopback(config: &mut Config) {
    let is_ambient = |proxy: &mut Uri| {
        let mut stated = ["HTTPS_PROXY", "https_proxy"].into_iter().flat_map(std::env::var);
        stated.any(|it| it.parse::<Uri>().is_ok_and(|it| it == *proxy))
    };
    if is_loopback(&config.cluster_url) {
        config.proxy_url.take_if(is_ambient);
    }
}

pub fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

pub(super) fn sockets(config: &Config) -> Result<Sockets, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let Some(url) = &config.proxy_url else {
        return Ok(Sockets::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };
    let proxy =
        Matcher::builder().all(url.to_string()).build_lossy().intercept(&config.cluster_url);
    let unsupported = || kube::Error::ProxyProtocolUnsupported { proxy_url: url.clone().into() };
    let proxy = proxy.ok_or_else(unsupported)?;
    if matches!(url.scheme_str(), Some("socks5" | "socks5h")) {
        let socks = SocksV5::new(proxy.uri().clone(), tcp);
        return Ok(Sockets::new(
            socks.map_response(MaybeHttpsStream::Http).map_err(BoxError::from),
        ));
    }
    let mut tunnel =
        Tunnel::new(proxy.uri().clone(), config.rustls_https_connector_with_connector(tcp)?);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(Sockets::new(tunnel.map_err(BoxError::from)))
}
