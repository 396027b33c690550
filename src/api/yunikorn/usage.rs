//! What each user and each limited group uses, queue by queue.

use std::collections::BTreeMap;

use axum::extract::Path;
use serde_json::{Value, json};

use super::Names;
use super::shapes::{amounts, trimmed};
use crate::api::reader::Reader;
use crate::api::reply::{Failure, Reply, render};
use crate::config::{Holder, Limit, Queues};
use crate::engine::views::{AppFilter, AppRow};
use crate::model::{Resources, Text, User};

/// One holder's usage in a queue and below it.
#[derive(Default)]
struct Usage {
    used: Resources,
    applications: Vec<Text>,
    limit: Option<Limit>,
    children: BTreeMap<String, Usage>,
}

#[derive(Default)]
struct Tracked {
    root: Usage,
    /// For a user: the group that each application counts towards.
    groups: BTreeMap<Text, Text>,
}

pub(super) async fn users(reader: Reader, Path(names): Path<Names>) -> Reply {
    answer(reader, names.user, "User not found", |holder, tracked| {
        let Holder::User(name) = holder else { return None };
        let queues = tracked.root.to_json("root");
        Some((name, json!({"userName": name, "groups": tracked.groups, "queues": queues})))
    })
    .await
}

pub(super) async fn groups(reader: Reader, Path(names): Path<Names>) -> Reply {
    answer(reader, names.group, "Group not found", |holder, Tracked { root, .. }| {
        let Holder::Group(name) = holder else { return None };
        let queues = root.to_json("root");
        Some((
            name,
            json!({"groupName": name, "applications": root.applications, "queues": queues}),
        ))
    })
    .await
}

async fn answer(
    reader: Reader,
    wanted: Option<Text>,
    unknown: &'static str,
    show: for<'a> fn(&'a Holder, &Tracked) -> Option<(&'a Text, Value)>,
) -> Reply {
    let page = reader.list(|engine, now| engine.applications(now, &AppFilter::default())).await?;
    let config = reader.handle().configuration().parsed.clone().unwrap_or_default();
    render(move || {
        let mut all = BTreeMap::new();
        let started = page.applications.iter().filter(|app| app.started.is_some());
        started.for_each(|app| track(app, &config.queues, &mut all));
        let mut shown = all.iter().filter_map(|(holder, tracked)| show(holder, tracked));
        match wanted {
            None => Ok(shown.map(|(_, json)| trimmed(json)).collect()),
            Some(wanted) => {
                (shown.find(|(name, _)| **name == wanted).map(|(_, json)| trimmed(json)))
                    .ok_or(Failure::not_found(unknown))
            }
        }
    })
    .await
}

fn track(app: &AppRow, queues: &Queues, all: &mut BTreeMap<Holder, Tracked>) {
    let Some(leaf) = &app.queue else { return };
    let user = User { name: app.user.clone(), groups: app.groups.clone() };
    let ends = leaf.match_indices('.').map(|(at, _)| at).chain([leaf.len()]);
    let limits_at = |path| queues.spec(path, false, None).map(|spec| spec.limits_for(&user));
    let levels: Vec<_> =
        ends.map(|end| (&leaf[..end], limits_at(&leaf[..end]).unwrap_or_default())).collect();
    let own = Holder::User(user.name.clone());
    let limited = levels.iter().flat_map(|(_, limits)| limits).map(|limit| &limit.holder);
    let mut holders: Vec<_> = limited.chain([&own]).collect();
    holders.sort();
    holders.dedup();
    for holder in holders {
        if let Holder::Group(group) = holder {
            all.entry(own.clone()).or_default().groups.insert(app.id.clone(), group.clone());
        }
        let mut usage = &mut all.entry(holder.clone()).or_default().root;
        for (depth, (path, limits)) in levels.iter().enumerate() {
            if depth > 0 {
                usage = usage.children.entry((*path).into()).or_default();
            }
            usage.used += &app.used.resources();
            usage.applications.push(app.id.clone());
            usage.limit = limits.iter().find(|limit| limit.holder == *holder).cloned();
        }
    }
}

impl Usage {
    fn to_json(&self, path: &str) -> Value {
        trimmed(json!({
            "queuePath": path,
            "resourceUsage": amounts(&(&self.used).into()),
            "runningApplications": self.applications,
            "maxResources": self.limit.as_ref().map(|limit| amounts(&(&limit.max).into())),
            "maxApplications": self.limit.as_ref().and_then(|limit| limit.max_applications),
            "children": self.children.iter().map(|(path, it)| it.to_json(path)).collect::<Value>(),
        }))
    }
}
