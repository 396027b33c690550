//! What `explain` says of an application that has ended.

use std::time::Duration;

use super::{Explanation, counted, hours, listed, span};
use crate::model::{Ended, Outcome, Text, Time};

impl Explanation {
    /// `preempted` is its last run before this one that ended so.
    pub fn of_ended(app: &Ended, preempted: Option<&Ended>, now: Time) -> Self {
        let how = match app.outcome {
            Outcome::Succeeded => "succeeded",
            Outcome::Failed => "failed",
            Outcome::Deleted => "was deleted",
            Outcome::TimedOut => "timed out",
            Outcome::Preempted => "was preempted",
            Outcome::RuntimeExceeded => "was ended",
        };
        let cause = if app.cause.is_empty() { String::new() } else { format!(": {}", app.cause) };
        let (namespace, name, ago) = (&app.namespace, &app.name, span(now.since(app.ended)));
        let mut out = Self {
            namespace: namespace.clone(),
            application: Some(app.id.clone()),
            queue: Some(app.queue.clone()).filter(|it| !it.is_empty()),
            state: "Ended".into(),
            summary: format!("Application {namespace}/{name} {how} {ago} ago{cause}."),
            ..Self::default()
        };
        out.note(
            "Application",
            format!("{}, submitted at {} by {}", app.id, app.submitted, app.user),
        );
        out.note("Outcome", format!("{} at {}", app.outcome, app.ended));
        out.queue.clone().into_iter().for_each(|queue| out.note("Queue", queue));
        out.note("Waited", span(app.waited()));
        for (what, seconds) in &app.wait_seconds {
            let length = Duration::try_from_secs_f64(*seconds).unwrap_or_default();
            out.note("Waited", format!("{} {what}", span(length)));
        }
        if let Some(started) = app.started {
            let (length, pods) =
                (span(app.ended.since(started)), counted(app.pods as usize, "pod"));
            out.note("Ran", format!("{length} from {started}, with {pods}"));
            out.note(
                "Nodes",
                listed(app.nodes.iter().map(Text::to_string), app.node_count as usize),
            );
            let used = app.resource_seconds.iter().filter(|(name, _)| *name != "pods");
            for (resource, seconds) in used {
                let (amount, unit) = hours(resource, *seconds);
                out.note("Used", format!("{amount} {unit}"));
            }
        }
        if app.preempted_pods > 0 {
            out.note(
                "Preemption",
                format!("it lost {}", counted(app.preempted_pods as usize, "pod")),
            );
        }
        if let Some(run) = preempted {
            let ran = span(run.ended.since(run.started.unwrap_or(run.ended)));
            let ago = span(now.since(run.ended));
            out.note("Earlier", format!("{ago} ago, after a run of {ran}: {}", run.cause));
        }
        out.ended = Some(app.clone().into());
        out
    }
}
