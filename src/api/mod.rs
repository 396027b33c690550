//! REST, metrics and the dashboard.

pub mod metrics;
pub mod probes;

use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::cluster::EngineHandle;

/// What the scheduler serves on `--api-addr`.
pub fn router(handle: EngineHandle) -> Router {
    Router::new().route("/api/v1/status", get(status)).with_state(handle)
}

async fn status(State(handle): State<EngineHandle>) -> Json<Value> {
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "role": handle.role(),
        "configurationError": handle.configuration().error,
    }))
}
