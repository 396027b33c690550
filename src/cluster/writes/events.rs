//! Kubernetes events.

use super::attempts::{Write, allowing};
use crate::cluster::protobuf;
use crate::cluster::transport::{Call, core_path};
use crate::engine::{Notice, Refusal, Subject};
use crate::model::{PodRef, Text, Time, Unscheduled, WaitReason};

/// An event is not worth more tries than this.
const MAX_RETRIES: u32 = 8;
/// What is left of a name's 253 characters beside the suffix.
const MAX_NAME_STEM: usize = 230;

enum Message {
    /// There is one of these for every bind, so its text is made only when it is sent.
    AssignedTo(Text),
    Text(Text),
}

pub(in crate::cluster) struct Report {
    kind: &'static str,
    /// Any object is named as a pod is.
    subject: PodRef,
    warning: bool,
    reason: &'static str,
    message: Message,
    time: Time,
}

impl Report {
    pub(super) fn scheduled(pod: PodRef, node: Text, time: Time) -> Self {
        let message = Message::AssignedTo(node);
        Self { kind: "Pod", subject: pod, warning: false, reason: "Scheduled", message, time }
    }

    pub(super) fn unscheduled(pod: PodRef, condition: Unscheduled, time: Time) -> Self {
        let warning = condition.reason != WaitReason::Queued;
        let reason = if warning { "FailedScheduling" } else { "Queued" };
        let message = Message::Text(condition.message);
        Self { kind: "Pod", subject: pod, warning, reason, message, time }
    }

    pub(super) fn notice(Notice { subject, warning, reason, message }: Notice, time: Time) -> Self {
        let (kind, subject) = match subject {
            Subject::Pod(pod) => ("Pod", pod),
            Subject::Node { name, uid } => ("Node", PodRef { name, uid, ..PodRef::default() }),
        };
        Self { kind, subject, warning, reason, message: Message::Text(message), time }
    }

    pub fn bad_config(config_map: PodRef, message: Text, time: Time) -> Self {
        let (reason, message) = ("InvalidConfiguration", Message::Text(message));
        Self { kind: "ConfigMap", subject: config_map, warning: true, reason, message, time }
    }

    fn call(&self) -> Call {
        let PodRef { namespace, name, uid } = &self.subject;
        let message = match &self.message {
            Message::AssignedTo(node) => format!("Assigned {} to {node}", self.subject),
            Message::Text(text) => text.to_string(),
        };
        let stem = name[..name.floor_char_boundary(MAX_NAME_STEM)].trim_end_matches(['.', '-']);
        // Names that sort by time keep events of the same second in order.
        let event_name = format!("{stem}.{:x}{:08x}", self.time.0, fastrand::u32(..));
        let event = protobuf::Event {
            metadata: protobuf::Metadata { name: event_name, ..Default::default() },
            involved_object: protobuf::Reference {
                api_version: "v1".into(),
                kind: self.kind.into(),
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
