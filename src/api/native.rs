//! `/api/v1`: Muster's own paths, which the commands and the dashboard use.

use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::past;
use super::reader::{Reader, Shared};
use super::reply::{Failure, Reply, render};
use super::samples::Samples;
use crate::config::full_queue_path;
use crate::engine::views::{AppFilter, Target};
use crate::model::Text;

/// The most pods that are listed with one application.
const MOST_PODS: usize = 500;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Named {
    namespace: Option<Text>,
    name: Text,
}

impl Named {
    fn namespace(&self, reader: &Reader) -> Result<Text, Failure> {
        Ok(reader.namespace(self.namespace.clone())?.unwrap_or("default".into()))
    }
}

pub fn routes(samples: Samples) -> Router<Shared> {
    let last_hour = async move |reader: Reader, Path(queue): Path<Text>| {
        let queue = full_queue_path(&queue);
        let samples = samples.of(&queue).await;
        let is_visible = reader.look_up(move |engine, _| engine.has_queue(&queue)).await?;
        render(move || Ok(if is_visible { samples } else { Vec::new() })).await
    };
    Router::new()
        .route("/status", get(status))
        .route("/queues", get(queues))
        .route("/queues/{queue}/users", get(queue_users))
        .route("/history/{queue}", get(last_hour))
        .route("/applications", get(applications))
        .route("/application", get(application))
        .route("/usage", get(past::usage))
        .route("/nodes", get(nodes))
        .route("/nodes/{name}", get(node))
        .route("/explain", get(explain))
}

async fn status(reader: Reader) -> Json<Value> {
    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "role": reader.handle().role(),
        "configurationError": reader.configuration_error(),
        "storeError": reader.handle().store_error(),
        "namespace": reader.namespace(None).ok().flatten(),
    }))
}

async fn queue_users(reader: Reader, Path(queue): Path<Text>) -> Reply {
    let path = full_queue_path(&queue);
    let unknown = Failure::not_found(format!("there is no queue {path} now"));
    let users = reader.list(move |engine, now| engine.queue_users(now, &path)).await?;
    render(|| users.ok_or(unknown)).await
}

async fn queues(reader: Reader) -> Reply {
    let overview = reader.list(|engine, now| engine.overview(now)).await?;
    render(|| Ok(overview)).await
}

async fn applications(reader: Reader, uri: Uri) -> Reply {
    #[derive(Deserialize)]
    struct Asked {
        state: Option<Text>,
    }
    if query::<Asked>(&uri)?.state.is_some_and(|state| state == "Ended") {
        let page = past::ended(&reader, query(&uri)?).await?;
        return render(|| Ok(page)).await;
    }
    let mut filter: AppFilter = query(&uri)?;
    filter.namespace = reader.namespace(filter.namespace)?;
    let page = reader.list(move |engine, now| engine.applications(now, &filter)).await?;
    render(|| Ok(page)).await
}

fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Failure> {
    Query::try_from_uri(uri).map(|Query(it)| it).map_err(Failure::bad_request)
}

/// An application's id is any text, which a path could not always hold.
async fn application(reader: Reader, Query(named): Query<Named>) -> Reply {
    let (namespace, target) = (named.namespace(&reader)?, Target::Application(named.name));
    let asked = (namespace.clone(), target.clone());
    let found = reader.list(move |engine, now| {
        let (namespace, target) = asked;
        let live = engine.explain(now, &namespace, &target);
        let id = live.as_ref().ok().and_then(|it| it.application.clone());
        let filter = id.map(|id| AppFilter {
            namespace: Some(namespace),
            id: Some(id),
            ..AppFilter::default()
        });
        (now, filter.and_then(|it| engine.application_details(&it, MOST_PODS).pop()), live)
    });
    let (now, detail, live) = found.await?;
    let explanation = past::or_ended(&reader, namespace, target, live).await?;
    if detail.is_none() && explanation.ended.is_none() {
        return Err(Failure::not_found("the application is not in the history"));
    }
    render(move || Ok(json!({"now": now, "application": detail, "explanation": explanation}))).await
}

async fn nodes(reader: Reader) -> Reply {
    let mut nodes = reader.list(|engine, _| engine.node_rows()).await?;
    render(|| {
        nodes.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(nodes)
    })
    .await
}

async fn node(reader: Reader, Path(name): Path<Text>) -> Reply {
    let unknown = Failure::not_found(format!("there is no node called {name:?}"));
    let node = reader.look_up(move |engine, _| engine.node_detail(&name)).await?;
    render(|| node.ok_or(unknown)).await
}

async fn explain(reader: Reader, Query(named): Query<Named>) -> Reply {
    let target: Target = named.name.parse().map_err(Failure::bad_request)?;
    let namespace = named.namespace(&reader)?;
    let asked = (namespace.clone(), target.clone());
    let live = reader.look_up(move |engine, now| engine.explain(now, &asked.0, &asked.1)).await?;
    let explanation = past::or_ended(&reader, namespace, target, live).await?;
    render(|| Ok(explanation)).await
}
