//! `/mutate` and `/validate` over TLS.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use bytes::Bytes;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::metrics::Metrics;
use super::review::{self, Admitted, Objection, Request, Review, Verdict};
use super::{author, config_map, pod, template};
use crate::serving::{Listener, MAX_BODY_BYTES, Timeouts};
use crate::workloads::Kind;

/// The API server keeps an idle connection for 90 s. Closing first could lose a request on its way.
const TIMEOUTS: Timeouts = Timeouts { headers: Duration::from_secs(120), ..Timeouts::DEFAULT };

#[derive(Clone, Copy)]
enum Stage {
    /// The API server sees a namespace's new label before a watch does, so it says by the path
    /// that it calls whether the namespace is selected.
    Mutate {
        namespace_selected: bool,
    },
    Validate,
}

struct Reviewer {
    context: Context,
    metrics: Metrics,
    stop: CancellationToken,
}

pub fn routes(context: Context, metrics: Metrics, stop: CancellationToken) -> Router {
    let handler = |stage| {
        post(async move |State(reviewer): State<Arc<Reviewer>>, body: Bytes| {
            reviewer.respond(stage, &body).await
        })
    };
    Router::new()
        .route("/mutate", handler(Stage::Mutate { namespace_selected: false }))
        .route("/mutate/selected", handler(Stage::Mutate { namespace_selected: true }))
        .route("/validate", handler(Stage::Validate))
        // An update holds two objects, each of up to the API server's 3 MiB.
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES as usize))
        .with_state(Arc::new(Reviewer { context, metrics, stop }))
}

impl Reviewer {
    async fn respond(&self, stage: Stage, body: &[u8]) -> Response {
        let mut response = match self.answer(stage, body).await {
            Ok(review) => Json(review).into_response(),
            Err(error) => {
                tracing::warn!(%error, "gave no verdict");
                (StatusCode::BAD_REQUEST, error.to_string()).into_response()
            }
        };
        // Moves the API server's connections to other replicas before this one closes them.
        if self.stop.is_cancelled() {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn answer(&self, stage: Stage, body: &[u8]) -> Result<serde_json::Value, Objection> {
        let started = Instant::now();
        let Review { request } = serde_json::from_slice(body)?;
        let (subject, verdict) = self.judge(stage, &request).await;
        self.metrics.observe(subject, &verdict, started.elapsed());
        review::response(&request.uid, verdict)
    }

    async fn judge(&self, stage: Stage, request: &Request<'_>) -> (&'static str, Verdict) {
        let context = &self.context;
        let selected = |said: bool| said || context.selects_namespace(&request.namespace);
        if let Some(kind) =
            Kind::find(request.group(), request.kind()).filter(|it| it.operator.is_some())
        {
            return match stage {
                Stage::Mutate { namespace_selected } => {
                    let selected = selected(namespace_selected);
                    ("template", author::mutate(context, request, kind, selected).await)
                }
                Stage::Validate => ("submitter", author::validate(context, request, kind).await),
            };
        }
        match (stage, request.kind(), template::path(request.kind())) {
            (Stage::Mutate { namespace_selected }, "Pod", _) if request.is_creation() => {
                ("pod", pod::mutate(context, request, selected(namespace_selected)).await)
            }
            (Stage::Mutate { namespace_selected }, _, Some(path)) => (
                "template",
                template::mutate(context, request, path, selected(namespace_selected)).await,
            ),
            (Stage::Validate, "Pod", _) if request.is_creation() => {
                ("submitter", pod::validate(context, request).await)
            }
            (Stage::Validate, _, Some(path)) => {
                ("submitter", template::validate(context, request, path).await)
            }
            (Stage::Mutate { .. }, "Question", _) => {
                ("question", context.questions.review(request).await)
            }
            (Stage::Validate, "ConfigMap", _) => ("config", config_map::validate(context, request)),
            _ => ("other", Ok(Admitted::default())),
        }
    }
}

/// Serves until `leave` completes, and then finishes the reviews in progress.
pub async fn serve(
    listener: Listener,
    tls: TlsAcceptor,
    routes: Router,
    leave: impl Future<Output = ()>,
) {
    let tls = tls.config().as_ref().clone();
    listener.with_timeouts(TIMEOUTS).with_tls(tls).serve(routes, leave).await;
}
