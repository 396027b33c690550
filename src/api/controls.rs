//! Tells the webhook what a command comes to. The webhook stores that, so this API only reads.

use axum::Router;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::routing::get;

use super::reader::{Reader, Shared};
use super::reply::{Failure, Reply, render};
use crate::engine::views::Denial;
use crate::model::Command;

pub fn routes() -> Router<Shared> {
    Router::new().route("/plan", get(plan))
}

async fn plan(reader: Reader, Query(command): Query<Command>) -> Reply {
    let plan = reader.look_up(move |engine, now| engine.plan_command(now, &command)).await?;
    let refusal = |denial| {
        let status = match denial {
            Denial::NotAdmin(_) | Denial::OutOfSight => StatusCode::FORBIDDEN,
            Denial::Unknown(_) | Denial::NoQueue(_) => StatusCode::NOT_FOUND,
            _ => StatusCode::CONFLICT,
        };
        Failure::new(status, denial)
    };
    render(move || plan.map_err(refusal)).await
}
