//! Who uses a queue.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use super::amounts::keep_least;
use super::expected_start::Forecasts;
use super::{Amounts, AppRow, View};
use crate::model::{Resources, Text};

const SHOWN: usize = 15;

/// The largest first.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct QueueUsers {
    pub applications: Vec<AppRow>,
    pub users: Vec<UserRow>,
    /// By the users that are not listed, and by namespaces that the asker may not see.
    pub others: Amounts,
}

#[derive(Clone, Debug, Serialize)]
pub struct UserRow {
    pub user: Text,
    pub applications: usize,
    pub used: Amounts,
}

impl View<'_> {
    /// With those of the queues below it.
    pub fn queue_users(&self, path: &str) -> Option<QueueUsers> {
        let queue =
            &self.quotas.tree()[self.quotas.tree().find(path).filter(|_| self.has_queue(path))?];
        let mut others = self.quotas[queue.account].used.clone();
        let capacity = self.placement.nodes().capacity();
        let size = |used: &Resources| Reverse(used.dominant_share(capacity).to_bits());
        let (mut apps, mut users) = (Vec::new(), HashMap::<&Text, (usize, Resources)>::default());
        for (id, app) in self.applications.apps().filter(|(id, _)| self.sees_app(*id)) {
            let books = &self.quotas[id];
            if !books.used.is_zero() && books.accounts.contains(&queue.account) {
                apps.push((size(&books.used), id));
                let (count, used) = users.entry(&app.stated.user.name).or_default();
                *count += 1;
                *used += &books.used;
            }
        }
        let mut largest: Vec<_> =
            users.iter().map(|(user, (_, used))| (size(used), *user)).collect();
        keep_least(&mut largest, SHOWN);
        keep_least(&mut apps, SHOWN);
        let user_row = |(_, user): (_, &Text)| {
            let (applications, used) = &users[user];
            others -= used;
            UserRow { user: user.clone(), applications: *applications, used: used.into() }
        };
        let users = largest.into_iter().map(user_row).collect();
        let mut forecasts = Forecasts::none(*self);
        let applications =
            apps.into_iter().map(|(_, id)| self.app_row(id, &mut forecasts)).collect();
        Some(QueueUsers { applications, users, others: (&others).into() })
    }
}
