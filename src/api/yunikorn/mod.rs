//! `/ws/v1`: Apache YuniKorn's paths and field names, so that scripts written for it keep working.

mod config;
mod shapes;
mod usage;

use std::collections::HashMap;

use axum::Router;
use axum::extract::{Path, Query, Request};
use axum::middleware::{self, Next};
use axum::routing::{get, post};
use serde::Deserialize;
use serde_json::{Value, json};

use super::past;
use super::reader::{Reader, Shared};
use super::reply::{Failure, Reply, render};
use super::samples::{Sample, Samples};
use crate::engine::views::{AppFilter, AppState};
use crate::history::EndedFilter;
use crate::model::Text;

/// Muster has one partition.
const PARTITION: &str = "default";
const CLUSTER: &str = "kubernetes";
const ACTIVE_STATUSES: [&str; 6] =
    ["new", "accepted", "running", "completing", "failing", "resuming"];

/// Whichever of these a path has.
#[derive(Deserialize)]
struct Names {
    partition: Text,
    queue: Option<Text>,
    application: Option<Text>,
    state: Option<Text>,
    node: Option<Text>,
    user: Option<Text>,
    group: Option<Text>,
}

type Flags = Query<HashMap<String, String>>;

pub fn routes(samples: Samples) -> Router<Shared> {
    let counts = |field: &'static str, count: fn(&Sample) -> u32| {
        let samples = samples.clone();
        get(async move |reader: Reader| {
            reader.check_leading()?;
            let point = |sample: &Sample| json!({"timestamp": shapes::nanoseconds(sample.at), field: count(sample).to_string()});
            let points: Value = samples.of("root").await.iter().map(point).collect();
            render(|| Ok(points)).await
        })
    };
    let in_partition = Router::new()
        .route("/queues", get(queues))
        .route("/queue/{queue}", get(queues))
        .route("/queue/{queue}/applications", get(applications))
        .route("/queue/{queue}/applications/{state}", get(applications))
        .route("/queue/{queue}/application/{application}", get(applications))
        .route("/applications/{state}", get(applications))
        .route("/application/{application}", get(applications))
        .route("/nodes", get(nodes))
        .route("/node/{node}", get(nodes))
        .route("/usage/users", get(usage::users))
        .route("/usage/user/{user}", get(usage::users))
        .route("/usage/groups", get(usage::groups))
        .route("/usage/group/{group}", get(usage::groups))
        .route_layer(middleware::from_fn(check_partition));
    Router::new()
        .route("/clusters", get(clusters))
        .route("/partitions", get(partitions))
        .route("/config", get(config::in_force))
        .route("/validate-conf", post(config::validate))
        .route("/scheduler/healthcheck", get(config::health))
        .route("/history/apps", counts("totalApplications", |sample| sample.running))
        .route("/history/containers", counts("totalContainers", |sample| sample.pods))
        .nest("/partition/{partition}", in_partition)
}

async fn check_partition(Path(names): Path<Names>, request: Request, next: Next) -> Reply {
    if names.partition != PARTITION {
        return Err(Failure::not_found("Partition not found"));
    }
    Ok(next.run(request).await)
}

async fn clusters(reader: Reader) -> axum::Json<Value> {
    axum::Json(json!([{
        "startTime": shapes::nanoseconds(reader.started()),
        "rmBuildInformation": [{"rmId": CLUSTER, "buildVersion": env!("CARGO_PKG_VERSION")}],
        "partition": PARTITION,
        "clusterName": CLUSTER,
    }]))
}

async fn partitions(reader: Reader) -> Reply {
    let overview = reader.list(|engine, now| engine.overview(now)).await?;
    let config = reader.handle().configuration().parsed.clone().unwrap_or_default();
    render(move || Ok([shapes::partition(&overview, &config.queues, reader.started())])).await
}

async fn queues(reader: Reader, Path(names): Path<Names>, flags: Flags) -> Reply {
    let overview = reader.list(|engine, now| engine.overview(now)).await?;
    let with_children = names.queue.is_none() || flags.contains_key("subtree");
    let path = names.queue.map_or("root".into(), |path| path.to_lowercase());
    render(move || shapes::queue(&overview, &path, with_children).ok_or_else(no_such_queue)).await
}

fn no_such_queue() -> Failure {
    Failure::not_found("Queue not found")
}

async fn applications(reader: Reader, Path(names): Path<Names>, flags: Flags) -> Reply {
    let status =
        flags.get("status").map(|status| status.to_lowercase()).filter(|it| !it.is_empty());
    if status.as_ref().is_some_and(|status| !ACTIVE_STATUSES.contains(&status.as_str())) {
        let allowed = ACTIVE_STATUSES.join(", ");
        return Err(Failure::bad_request(format!("status must be one of {allowed}")));
    }
    let rejected = match names.state.map(|state| state.to_lowercase()).as_deref() {
        None => None,
        Some("active") => Some(false),
        Some("rejected") => Some(true),
        Some("completed") => {
            let filter = EndedFilter { queue: names.queue, ..EndedFilter::default() };
            let ended = past::ended(&reader, filter).await?.applications;
            return render(move || Ok(shapes::encoded(ended.iter().map(shapes::ended)))).await;
        }
        Some(_) => return Err(Failure::bad_request("state must be active, rejected or completed")),
    };
    let queue = names.queue.map(|path| Text::from(path.to_lowercase()));
    let (wants_one, path) = (names.application.is_some(), queue.clone());
    let filter = AppFilter {
        queue,
        id: names.application,
        namespace: flags.get("namespace").map(Text::from),
        ..AppFilter::default()
    };
    let AppFilter { queue, id, namespace, .. } = filter.clone();
    let in_history = EndedFilter { queue, id, namespace, limit: Some(1), ..EndedFilter::default() };
    let found = reader.list(move |engine, _| {
        let exists = filter.queue.as_ref().is_none_or(|path| engine.has_queue(path));
        exists.then(|| engine.application_details(&filter, usize::MAX))
    });
    let mut found = found.await?.ok_or_else(no_such_queue)?;
    if wants_one && found.is_empty() {
        let ended = past::ended(&reader, in_history).await?.applications.pop();
        let ended = ended.ok_or(Failure::not_found("Application not found"))?;
        return render(move || Ok(shapes::ended(&ended))).await;
    }
    render(move || {
        found.retain(|app| {
            let state = app.row.state;
            (path.is_none() || app.row.queue == path)
                && rejected.is_none_or(|wanted| wanted == (state == AppState::Rejected))
                && status.as_ref().is_none_or(|it| shapes::state(state).eq_ignore_ascii_case(it))
        });
        match (wants_one, found.as_slice()) {
            (false, all) => Ok(shapes::encoded(all.iter().map(shapes::application))),
            (true, [one]) => Ok(shapes::raw(&shapes::application(one))),
            (true, []) => Err(Failure::not_found("Application not found")),
            (true, _) => Err(Failure::bad_request(
                "more than one namespace has an application with this id; add ?namespace=NAME",
            )),
        }
    })
    .await
}

async fn nodes(reader: Reader, Path(names): Path<Names>) -> Reply {
    let Some(name) = names.node else {
        let mut nodes = reader.list(|engine, _| engine.node_details()).await?;
        return render(move || {
            nodes.sort_unstable_by(|a, b| a.row.name.cmp(&b.row.name));
            Ok(shapes::encoded(nodes.iter().map(shapes::node)))
        })
        .await;
    };
    let node = reader.look_up(move |engine, _| engine.node_detail(&name)).await?;
    render(move || node.as_ref().map(shapes::node).ok_or(Failure::not_found("Node not found")))
        .await
}
