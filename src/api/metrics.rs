//! Metrics that are read from the engine at each scrape. No label names a job, a pod or a node.

use std::collections::BTreeMap;

use prometheus::proto::{Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType};

use super::samples::foremost;
use crate::cluster::{EngineHandle, Role};
use crate::engine::health::{Counters, Scope};
use crate::engine::views::{Activity, Amounts, Overview, QueueRow};
use crate::model::Time;

const MOST_QUEUES: usize = 500;

pub async fn gather(handle: EngineHandle) -> Vec<MetricFamily> {
    let mut families = handle.metrics();
    families.extend(of_engine(&handle).await);
    families
}

async fn of_engine(handle: &EngineHandle) -> Vec<MetricFamily> {
    let leads = handle.role() == Role::Leader;
    let read = handle.ask(move |engine, now| {
        let overdue = engine.next_deadline().map(|due| now.since(due)).unwrap_or_default();
        (overdue, leads.then(|| (engine.overview(now), engine.health_counters())))
    });
    let Ok((overdue, state)) = read.await else { return Vec::new() };
    let build = move || {
        let mut all = Families::default();
        let help = "How long the engine's next piece of work has been due.";
        all.add("muster_engine_overdue_seconds", help, &[], overdue.as_secs_f64());
        if let Some((overview, counters)) = state {
            all.cluster(&overview);
            all.health(&overview, counters);
            foremost(&overview.queues, MOST_QUEUES).for_each(|queue| all.queue(queue, &overview));
        }
        all.0.into_values().collect()
    };
    tokio::task::spawn_blocking(build).await.unwrap_or_default()
}

#[derive(Default)]
struct Families(BTreeMap<&'static str, MetricFamily>);

impl Families {
    /// A name that ends in `_total` is a counter's, and any other a gauge's.
    fn add(&mut self, name: &'static str, help: &str, labels: &[(&str, &str)], value: f64) {
        let is_counter = name.ends_with("_total");
        let family = self.0.entry(name).or_insert_with(|| {
            let mut family = MetricFamily::default();
            family.set_name(name.into());
            family.set_help(help.into());
            family.set_field_type(if is_counter { MetricType::COUNTER } else { MetricType::GAUGE });
            family
        });
        let pair = |(name, value): &(&str, &str)| {
            let mut pair = LabelPair::default();
            pair.set_name((*name).into());
            pair.set_value((*value).into());
            pair
        };
        let mut metric = Metric::from_label(labels.iter().map(pair).collect());
        if is_counter {
            let mut counter = Counter::default();
            counter.set_value(value);
            metric.set_counter(counter);
        } else {
            let mut gauge = Gauge::default();
            gauge.set_value(value);
            metric.set_gauge(gauge);
        }
        family.mut_metric().push(metric);
    }

    fn cluster(&mut self, overview: &Overview) {
        let Overview { capacity, foreign, activity, .. } = overview;
        self.add("muster_nodes", "Nodes in the cluster.", &[], overview.nodes as f64);
        self.add("muster_placeholders", "Placeholder pods.", &[], overview.placeholders as f64);
        let help = "Muster's pods that have a node.";
        self.add("muster_placed_pods", help, &[], activity.placed_pods as f64);
        for (resource, _) in capacity.iter() {
            let labels = [("resource", resource.name())];
            let help = "What all nodes can allocate.";
            self.add("muster_cluster_capacity", help, &labels, capacity.in_base_units(resource));
            let help = "What other schedulers' pods request.";
            self.add("muster_cluster_foreign", help, &labels, foreign.in_base_units(resource));
        }
        for (state, count) in &activity.applications {
            let labels = [("state", &*state.to_string())];
            self.add("muster_applications", "Applications.", &labels, *count as f64);
        }
        for (reason, count) in &activity.waiting_pods {
            let help = "Pods that wait, by the reason in their condition.";
            self.add("muster_waiting_pods", help, &[("reason", reason)], *count as f64);
        }
    }

    fn queue(&mut self, queue: &QueueRow, overview: &Overview) {
        let QueueRow { used, reserved, max, guaranteed, activity, .. } = queue;
        let of_queue =
            [("queue", queue.path.as_str()), ("leaf", if queue.leaf { "true" } else { "false" })];
        let with = |name, value| [of_queue[0], of_queue[1], (name, value)];
        // A pod can ask for a resource of any name, so only those that nodes have are labels.
        let mut amounts = |name, help, amounts: &Amounts, is_bound: bool| {
            for (resource, _) in overview.capacity.iter() {
                if !is_bound || amounts.get(resource).is_some() {
                    let labels = [of_queue[0], of_queue[1], ("resource", resource.name())];
                    self.add(name, help, &labels, amounts.in_base_units(resource));
                }
            }
        };
        amounts("muster_queue_used", "Taken by a queue's pods and slots.", used, false);
        amounts("muster_queue_pending", "Asked for by what waits.", &activity.pending, false);
        amounts("muster_queue_reserved", "Pending, with quota and without nodes.", reserved, false);
        amounts("muster_queue_guaranteed", "A queue's guarantee.", guaranteed, true);
        amounts("muster_queue_max", "A queue's own max.", max, true);
        for (state, count) in &activity.applications {
            let (state, help) = (state.to_string(), "A queue's applications.");
            let labels = [of_queue[0], of_queue[1], ("state", &state)];
            self.add("muster_queue_applications", help, &labels, *count as f64);
        }
        for (reason, count) in &activity.waiting_pods {
            let help = "A queue's pods that wait.";
            self.add("muster_queue_waiting_pods", help, &with("reason", reason), *count as f64);
        }
        let help = "How long the oldest of a queue's waits has lasted, rejected pods aside.";
        let longest = longest_wait(activity, overview.now);
        self.add("muster_queue_longest_wait_seconds", help, &of_queue, longest);
    }

    fn health(&mut self, overview: &Overview, counters: Counters) {
        for (scope, count) in &overview.excluded_nodes {
            let help = "Nodes that are excluded now.";
            self.add("muster_excluded_nodes", help, &[("scope", scope)], *count as f64);
        }
        let help = "Nodes that take a few pods at a time after an exclusion.";
        self.add("muster_nodes_on_trial", help, &[], overview.nodes_on_trial as f64);
        for (scope, count) in Scope::KINDS.into_iter().zip(counters.exclusions) {
            let help = "Automatic exclusions.";
            self.add("muster_node_exclusions_total", help, &[("scope", scope)], count as f64);
        }
        let Counters { successes, failures, excused, .. } = counters;
        for (outcome, count) in
            [("success", successes), ("failure", failures), ("excused", excused)]
        {
            let help = "How pods did, as exclusion counts it.";
            self.add("muster_pod_outcomes_total", help, &[("outcome", outcome)], count as f64);
        }
        let Counters { vouched_failures, failed_trials, readmissions, over_cap, .. } = counters;
        for (name, help, count) in [
            (
                "muster_vouched_failures_total",
                "Failures of applications that did well elsewhere.",
                vouched_failures,
            ),
            ("muster_failed_trials_total", "Trials that ended in a new exclusion.", failed_trials),
            ("muster_node_readmissions_total", "Nodes that were taken back.", readmissions),
            (
                "muster_exclusions_over_cap_total",
                "Exclusions that only the cap prevented.",
                over_cap,
            ),
        ] {
            self.add(name, help, &[], count as f64);
        }
    }
}

fn longest_wait(activity: &Activity, now: Time) -> f64 {
    activity.waiting_since.map_or(0.0, |since| now.since(since).as_secs_f64())
}
