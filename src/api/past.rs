//! Answers from the history.

use axum::extract::Query;
use serde::Deserialize;

use super::reader::Reader;
use super::reply::{Failure, Reply, render};
use crate::engine::views::{Explanation, Target, Unknown};
use crate::history::{EndedFilter, EndedPage, UsageBy};
use crate::model::{Text, Time};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UsageQuery {
    by: UsageBy,
    since: Time,
    namespace: Option<Text>,
}

pub async fn usage(
    reader: Reader,
    Query(UsageQuery { by, since, namespace }): Query<UsageQuery>,
) -> Reply {
    let namespace = reader.namespace(namespace)?;
    let report =
        reader.history(move |it, now| it.usage(by, since, namespace.as_deref(), now)).await?;
    render(|| Ok(report)).await
}

pub async fn ended(reader: &Reader, mut filter: EndedFilter) -> Result<EndedPage, Failure> {
    filter.namespace = reader.namespace(filter.namespace)?;
    reader.history(move |history, now| history.find(&filter, now)).await
}

/// The engine's answer while the application lives, and after that the history's.
pub async fn or_ended(
    reader: &Reader,
    namespace: Text,
    target: Target,
    live: Result<Explanation, Unknown>,
) -> Result<Explanation, Failure> {
    let target = match &live {
        Ok(Explanation { past_application: Some(id), .. }) => Target::Application(id.clone()),
        Ok(_) => return live.map_err(Failure::not_found),
        Err(_) => target,
    };
    let past = reader.history(move |history, now| {
        let (name, kind) = target.parts();
        let ended = history.latest(&namespace, name, kind.map(Text::as_str))?;
        Some(Explanation::of_ended(&ended, history.preempted_run(&ended).as_ref(), now))
    });
    match (past.await, live) {
        (Ok(Some(past)), _) => Ok(past),
        (Err(failure), Err(_)) => Err(failure),
        (_, live) => live.map_err(Failure::not_found),
    }
}
