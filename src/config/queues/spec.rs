//! What the engine knows of one queue.

use std::time::Duration;

use super::limits::{Limit, Limits};
use super::properties::Properties;
use super::quota::Bounds;
use crate::model::{Labels, Quota, Text, User};

const DEFAULT_PREEMPTION_DELAY: Duration = Duration::from_secs(30);

/// A queue's configuration, with inheritance already applied.
#[derive(Debug, PartialEq)]
pub struct QueueSpec {
    pub path: Text,
    pub leaf: bool,
    /// Whether it is in the file. If not, it is dynamic.
    pub declared: bool,
    pub guaranteed: Quota,
    /// Its own only. Those of its ancestors bind it too.
    pub max: Quota,
    pub max_applications: Option<u64>,
    /// Always `Fair` for a parent.
    pub order: Order,
    pub passing: Passing,
    /// The limit of work that states none, and the most that work may state.
    pub max_runtime: Option<Duration>,
    /// `None` if past use counts for nothing.
    pub usage_half_life: Option<Duration>,
    /// Whether priority preempts inside the queue.
    pub preempts_lower_priority: bool,
    /// Nothing new starts.
    pub paused: bool,
    pub sort_by_priority: bool,
    pub priority_offset: i32,
    pub priority_fence: bool,
    pub preemption: PreemptionPolicy,
    pub preemption_delay: Duration,
    /// `None` if a lowered max preempts nothing here.
    pub quota_preemption_delay: Option<Duration>,
    /// The properties as written, inherited ones included.
    pub properties: Labels,
    pub(super) limits: Limits,
}

/// How applications of equal priority take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Oldest first.
    Fifo,
    /// Smallest share first.
    Fair,
}

/// Who may pass the first in line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Passing {
    /// Work that delays it by a bounded time at most.
    #[default]
    Backfill,
    /// Nobody takes quota that it waits for.
    Strict,
    /// Whatever fits.
    BestEffort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreemptionPolicy {
    Default,
    /// Pods in or below this queue take no victims outside it.
    Fence,
    /// Pods in or below this queue are never victims.
    Disabled,
}

impl QueueSpec {
    /// The limits of this queue that bind `user`: at most one as a user and one as a group member.
    pub fn limits_for(&self, user: &User) -> Vec<Limit> {
        self.limits.binding(user)
    }

    pub(super) fn in_file(
        path: Text,
        leaf: bool,
        bounds: Bounds,
        properties: &Properties,
        limits: Limits,
    ) -> Self {
        Self {
            declared: true,
            quota_preemption_delay: properties.quota_preemption_delay.filter(|d| !d.is_zero()),
            limits,
            ..Self::dynamic(path, leaf, bounds, properties)
        }
    }

    pub(super) fn dynamic(path: Text, leaf: bool, bounds: Bounds, properties: &Properties) -> Self {
        let order = if !leaf || properties.fair == Some(true) { Order::Fair } else { Order::Fifo };
        let preemption_delay = properties.preemption_delay.filter(|delay| !delay.is_zero());
        Self {
            path,
            leaf,
            declared: false,
            guaranteed: bounds.guaranteed,
            max: bounds.max,
            max_applications: bounds.max_applications,
            order,
            passing: properties.passing.unwrap_or_default(),
            max_runtime: properties.max_runtime,
            usage_half_life: properties.usage_half_life.filter(|span| !span.is_zero()),
            preempts_lower_priority: properties.preempts_lower_priority.unwrap_or(false),
            paused: properties.paused,
            sort_by_priority: properties.sort_by_priority.unwrap_or(true),
            priority_offset: properties.priority_offset,
            priority_fence: properties.priority_fence,
            preemption: properties.preemption.unwrap_or(PreemptionPolicy::Default),
            preemption_delay: preemption_delay.unwrap_or(DEFAULT_PREEMPTION_DELAY),
            quota_preemption_delay: None,
            properties: properties.written.iter().cloned().collect(),
            limits: Limits::default(),
        }
    }
}
