//! The configuration in force, checking a new one, and the scheduler's health.

use axum::Json;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::api::reader::Reader;
use crate::api::reply::{Failure, Reply, render};
use crate::cluster::Role;
use crate::config::{Config, DEFAULT_QUEUES};

/// YuniKorn's JSON spells the file's keys as its Go fields are spelled.
const FIELDS: [&str; 28] = [
    "AdminACL",
    "Checksum",
    "ChildTemplate",
    "Create",
    "Enabled",
    "Filter",
    "Groups",
    "Guaranteed",
    "Limit",
    "Limits",
    "Max",
    "MaxApplications",
    "MaxResources",
    "Name",
    "NodeSortPolicy",
    "Parent",
    "Partitions",
    "PlacementRules",
    "Preemption",
    "Properties",
    "Queues",
    "QuotaPreemptionEnabled",
    "ResourceWeights",
    "Resources",
    "SubmitACL",
    "Type",
    "Users",
    "Value",
];
/// Fields whose own keys are the user's, and whose values are text.
const FREE_FORM: [&str; 4] = ["Guaranteed", "Max", "MaxResources", "Properties"];

pub async fn in_force(reader: Reader, headers: HeaderMap) -> Reply {
    let configuration = reader.handle().configuration();
    if configuration.parsed.is_none() {
        return Err(Failure::unavailable("the scheduler has no usable configuration yet"));
    }
    let text = configuration.queues.clone().filter(|text| !text.trim().is_empty());
    let text = text.unwrap_or_else(|| DEFAULT_QUEUES.trim_start().into());
    if headers.get(header::ACCEPT).is_none_or(|accepted| accepted != "application/json") {
        return Ok(
            ([(header::CONTENT_TYPE, "application/x-yaml; charset=UTF-8")], text).into_response()
        );
    }
    render(move || {
        let options = serde_saphyr::options! { strict_booleans: true };
        let file = serde_saphyr::from_str_with_options(&text, options);
        file.map(respelled).map_err(Failure::unavailable)
    })
    .await
}

fn respelled(value: Value) -> Value {
    let as_text = |(key, value): (String, Value)| match value {
        Value::String(text) => (key, text),
        other => (key, other.to_string()),
    };
    match value {
        Value::Array(items) => items.into_iter().map(respelled).collect(),
        Value::Object(fields) => {
            let field = |(key, value): (String, Value)| {
                let known = FIELDS.into_iter().find(|field| field.eq_ignore_ascii_case(&key));
                match (known.map_or(key, String::from), value) {
                    (key, Value::Object(entries)) if FREE_FORM.contains(&key.as_str()) => {
                        (key, entries.into_iter().map(as_text).collect())
                    }
                    (key, value) => (key, respelled(value)),
                }
            };
            fields.into_iter().map(field).collect()
        }
        scalar => scalar,
    }
}

pub async fn validate(text: String) -> Reply {
    // A small file can take much memory to check, so they take turns.
    static TURNS: Semaphore = Semaphore::const_new(1);
    let turn = TURNS.acquire().await;
    render(move || {
        // The check goes on if its client leaves, so it is the check that holds the turn.
        let _turn = turn;
        Ok(match Config::parse(Some(&text), None) {
            Ok(config) => json!({"allowed": true, "warnings": config.warnings}),
            Err(error) => json!({"allowed": false, "reason": error.to_string()}),
        })
    })
    .await
}

pub async fn health(reader: Reader) -> Json<Value> {
    let handle = reader.handle();
    let unread = match handle.role() {
        Role::Starting => Some("it is still starting".to_owned()),
        Role::CutOff => Some("it is cut off from the API server".to_owned()),
        Role::Standby | Role::Leader => None,
    };
    let checks = [
        ("Cluster state", "The scheduler has read the whole cluster", unread),
        ("Configuration", "The ConfigMap is in force", handle.configuration().error.clone()),
    ];
    let healthy = checks.iter().all(|(.., fault)| fault.is_none());
    let checks = checks.map(|(name, description, fault)| {
        json!({
            "Name": name,
            "Succeeded": fault.is_none(),
            "Description": description,
            "DiagnosisMessage": fault.unwrap_or_default(),
        })
    });
    Json(json!({"Healthy": healthy, "HealthChecks": checks}))
}
