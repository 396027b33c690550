//! REST, metrics and the dashboard. Everything here only reads.

mod controls;
mod dashboard;
mod guard;
mod metrics;
mod native;
mod past;
mod reader;
mod reply;
mod samples;
mod yunikorn;

use axum::http::StatusCode;
use axum::{Router, middleware};

use crate::cluster::EngineHandle;
use crate::remote::ASKED_PATH;
use crate::serving::probes;
use reader::{Reader, Shared};
pub use reply::Failure;

/// What the scheduler serves on `--api-addr`. It also answers to the names in `hosts`.
pub fn router(handle: EngineHandle, hosts: Vec<String>) -> Router {
    let shared = Shared::new(handle);
    let samples = samples::Samples::record(Reader::new(shared.clone()));
    let asked = native::routes(samples.clone()).merge(controls::routes());
    let routes = Router::new()
        .nest("/api/v1", native::routes(samples.clone()))
        .nest(ASKED_PATH, asked.layer(middleware::from_fn(reader::take_asker)))
        .nest("/ws/v1", yunikorn::routes(samples))
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "there is no such path"));
    with_dashboard(routes.with_state(shared), hosts)
}

/// Adds the dashboard's files, and guards everything against other sites' pages.
pub fn with_dashboard(routes: Router, hosts: Vec<String>) -> Router {
    routes
        .merge(dashboard::routes())
        .layer(middleware::from_fn_with_state(hosts.into(), guard::guard))
}

/// What the scheduler serves on `--metrics-addr`.
pub fn probes(handle: EngineHandle) -> Router {
    let scraped = handle.clone();
    probes::router(move || metrics::gather(scraped.clone()), move || handle.role().is_ready())
}
