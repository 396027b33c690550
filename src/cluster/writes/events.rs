//! Kubernetes events.

use std::collections::VecDeque;

use super::attempts::{Write, allowing};
use crate::cluster::metrics::METRICS;
use crate::cluster::protobuf;
use crate::cluster::transport::{Call, core_path};
use crate::engine::{Notice, Refusal, Subject};
use crate::model::{Owner, PodRef, Text, Time, Unscheduled};

/// An event is not worth more tries than this.
const MAX_RETRIES: u32 = 8;
/// What is left of a name's 253 characters beside the suffix.
const MAX_NAME_STEM: usize = 230;
/// Room for two events for each of 100,000 pods.
const MAX_EVENTS: usize = 250_000;

/// The events that are yet to be sent.
#[derive(Default)]
pub(super) struct Reports {
    /// Why Muster ended or held back someone's work. These are sent first and dropped last.
    interventions: VecDeque<Report>,
    ordinary: VecDeque<Report>,
}

impl Reports {
    pub fn queued(&self) -> usize {
        self.interventions.len() + self.ordinary.len()
    }

    pub fn push(&mut self, report: Report) {
        let queue =
            if report.is_intervention { &mut self.interventions } else { &mut self.ordinary };
        queue.push_back(report);
        if self.queued() > MAX_EVENTS {
            self.ordinary.pop_front().or_else(|| self.interventions.pop_front());
            METRICS.dropped_events.inc();
        }
    }

    pub fn next(&mut self) -> Option<Report> {
        [&mut self.interventions, &mut self.ordinary].into_iter().find_map(|queue| {
            // A burst's memory goes back once it has been sent.
            if queue.capacity() > 4 * queue.len().max(1024) {
                queue.shrink_to(2 * queue.len());
            }
            queue.pop_front()
        })
    }
}

enum Kind {
    Core(&'static str),
    Owner(Box<Owner>),
}

enum Message {
    /// There is one of these for every bind, so its text is made only when it is sent.
    AssignedTo(Text),
    Text(Text),
}

pub(in crate::cluster) struct Report {
    kind: Kind,
    /// Any object is named as a pod is.
    subject: PodRef,
    warning: bool,
    is_intervention: bool,
    reason: &'static str,
    message: Message,
    time: Time,
}

impl Report {
    /// A warning about a pod, which the other kinds of report vary.
    fn new(subject: PodRef, reason: &'static str, message: Message, time: Time) -> Self {
        let kind = Kind::Core("Pod");
        Self { kind, subject, warning: true, is_intervention: false, reason, message, time }
    }

    pub(super) fn scheduled(pod: PodRef, node: Text, time: Time) -> Self {
        Self { warning: false, ..Self::new(pod, "Scheduled", Message::AssignedTo(node), time) }
    }

    pub(super) fn unscheduled(pod: PodRef, condition: Unscheduled, time: Time) -> Self {
        let (warning, reason) = condition.reason.event();
        Self { warning, ..Self::new(pod, reason, Message::Text(condition.message), time) }
    }

    pub(super) fn notice(Notice { subject, warning, reason, message }: Notice, time: Time) -> Self {
        let (kind, subject) = match subject {
            Subject::Pod(pod) => (Kind::Core("Pod"), pod),
            Subject::ConfigMap(map) => (Kind::Core("ConfigMap"), map),
            Subject::Node { name, uid } => {
                (Kind::Core("Node"), PodRef { name, uid, ..PodRef::default() })
            }
            Subject::Workload { namespace, object } => {
                let (name, uid) = (object.name.clone(), object.uid.clone());
                (Kind::Owner(object), PodRef { namespace, name, uid })
            }
        };
        Self { kind, warning, ..Self::new(subject, reason, Message::Text(message), time) }
    }

    pub fn bad_config(config_map: PodRef, message: Text, time: Time) -> Self {
        let report = Self::new(config_map, "InvalidConfiguration", Message::Text(message), time);
        Self { kind: Kind::Core("ConfigMap"), ..report }
    }

    /// Why Muster ended a pod.
    pub(super) fn ended(pod: &PodRef, reason: &'static str, message: &Text, time: Time) -> Self {
        let report = Self::new(pod.clone(), reason, Message::Text(message.clone()), time);
        Self { is_intervention: true, ..report }
    }

    /// Why Muster ended a workload's pods, or held them back.
    pub(super) fn on_owner(
        namespace: &Text,
        owner: &Owner,
        reason: &'static str,
        message: &Text,
        time: Time,
    ) -> Self {
        let Owner { name, uid, .. } = owner.clone();
        let subject = PodRef { namespace: namespace.clone(), name, uid };
        Self {
            kind: Kind::Owner(owner.clone().into()),
            ..Self::ended(&subject, reason, message, time)
        }
    }

    pub(super) fn normal(self) -> Self {
        Self { warning: false, ..self }
    }

    fn call(&self) -> Call {
        let PodRef { namespace, name, uid } = &self.subject;
        let message = match &self.message {
            Message::AssignedTo(node) => format!("Assigned {} to {node}", self.subject),
            Message::Text(text) => text.to_string(),
        };
        let (api_version, kind) = match &self.kind {
            Kind::Core(kind) => ("v1", *kind),
            Kind::Owner(owner) => (owner.api_version.as_str(), owner.kind.as_str()),
        };
        let stem = name[..name.floor_char_boundary(MAX_NAME_STEM)].trim_end_matches(['.', '-']);
        // Names that sort by time keep events of the same second in order.
        let event_name = format!("{stem}.{:x}{:08x}", self.time.0, fastrand::u32(..));
        let event = protobuf::Event {
            metadata: protobuf::Metadata { name: event_name, ..Default::default() },
            involved_object: protobuf::Reference {
                api_version: api_version.into(),
                kind: kind.into(),
                namespace: namespace.to_string(),
                name: name.to_string(),
                uid: uid.to_string(),
            },
            severity: if self.warning { "Warning" } else { "Normal" }.into(),
            reason: self.reason.into(),
            message,
            source: protobuf::EventSource { component: "muster".into() },
            reporting_component: "muster".into(),
            first_timestamp: self.time.into(),
            last_timestamp: self.time.into(),
            count: 1,
        };
        let namespace = if namespace.is_empty() { "default" } else { namespace };
        Call::post_protobuf(core_path(namespace, "events"), protobuf::encode("Event", &event))
    }

    pub(super) async fn send(&self, write: &mut Write) -> Result<(), Refusal> {
        let call = self.call();
        while let Err(failure) = write.once(&call).await {
            if write.retries() == MAX_RETRIES {
                let status = failure.code().unwrap_or_default();
                return Err(Refusal { status, message: failure.to_string().into() });
            }
            if let refused @ Err(_) = write.pause_unless_refused(&failure).await {
                return allowing(&[409], refused);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_intervention_is_sent_first_and_outlasts_a_flood() {
        let (mut reports, pod) = (Reports::default(), PodRef::default());
        let scheduled = || Report::scheduled(pod.clone(), Text::default(), Time(0));
        reports.push(scheduled());
        reports.push(Report::ended(&pod, "Preempted", &Text::default(), Time(0)));
        (0..MAX_EVENTS).for_each(|_| reports.push(scheduled()));
        assert_eq!(reports.queued(), MAX_EVENTS);
        assert_eq!(reports.next().unwrap().reason, "Preempted");
    }
}
