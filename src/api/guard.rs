//! Keeps other sites' pages from reading the API through a visitor's browser.
//!
//! A page can point its own host name at 127.0.0.1, and is then allowed to read what is served
//! there. It cannot change the name that the browser sends, so only names that no outsider can own
//! are answered.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;

use super::reply::{Failure, Reply};

const PRIVATE_SUFFIXES: [&str; 3] = [".localhost", ".svc", ".svc.cluster.local"];
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];

pub async fn guard(State(hosts): State<Arc<[String]>>, request: Request, next: Next) -> Reply {
    let stated = request.headers().get(header::HOST);
    let stated = stated.and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let host = request.uri().authority().or(stated.as_ref()).map_or("", Authority::host);
    if !is_known(host, &hosts) {
        let message = format!(
            "the host name {host:?} is not known; use an IP address or localhost, or give it to the scheduler with --api-host"
        );
        return Err(Failure::new(StatusCode::FORBIDDEN, message));
    }
    let mut response = next.run(request).await;
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

fn is_known(host: &str, hosts: &[String]) -> bool {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    host == "localhost"
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || PRIVATE_SUFFIXES.iter().any(|suffix| host.ends_with(suffix))
        || hosts.iter().any(|known| known.eq_ignore_ascii_case(&host))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_no_outsider_can_own_are_known() {
        let known = |host| is_known(host, &["Queues.example".into()]);
        for host in ["127.0.0.1", "[::1]", "LOCALHOST.", "muster.muster.svc", "queues.example"] {
            assert!(known(host), "{host}");
        }
        for host in ["", "example", "localhost.example", "127.0.0.1.example", "a.svc.example"] {
            assert!(!known(host), "{host}");
        }
    }
}
