//! Which endings of a pod say something about its node.

use smol_str::format_smolstr;

use crate::model::{Node, Phase, Pod, Text, Trouble};

/// Spark's and the shell's codes for a wrong command, path, class or size, and SIGTERM.
const NEVER_THE_NODE: [i32; 10] = [2, 3, 11, 52, 57, 101, 124, 126, 127, 143];
/// Spark's codes for a local directory that it cannot use, and SIGBUS. No deletion causes these.
const DISK_FAULTS: [i32; 4] = [53, 54, 55, 135];
/// What a container runtime says of a broken node, and of a command that does not exist.
const START_ERRORS: [&str; 4] =
    ["StartError", "ContainerCannotRun", "CreateContainerError", "RunContainerError"];
const PULL_ERRORS: [&str; 3] = ["ErrImagePull", "ImagePullBackOff", "ImageInspectError"];
const DOWN_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// How far up the ladder a failure can go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Weight {
    Full,
    /// The application itself has found the node at fault, so it reaches step 2 at once.
    Decisive,
    /// It may be a bad image or command, so it is nothing until a like pod has done well elsewhere.
    OnceVouched,
    /// A neighbour can cause it, so it must not cost anyone else the node.
    ApplicationOnly,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Succeeded,
    /// Someone ended it, and it had not failed by then.
    Stopped,
    /// It failed, and would have on any node.
    Excused,
    Failed(Weight, Text),
}

impl Verdict {
    /// `None` while the pod may still go either way.
    pub fn of(pod: &Pod) -> Option<Self> {
        let status = &pod.status;
        let trouble = status.trouble.as_deref();
        if let Some(fault) = pod.membership.as_ref().and_then(|it| it.node_fault.as_ref()) {
            return Some(Self::Failed(Weight::Decisive, format_smolstr!("it reported: {fault}")));
        }
        if status.phase == Phase::Succeeded {
            return Some(Self::Succeeded);
        }
        if status.phase == Phase::Failed && !status.reason.is_empty() {
            return Some(match (status.reason.as_str(), status.disruption.as_deref()) {
                ("UnexpectedAdmissionError", _) => Self::failed(status.reason.clone()),
                ("Evicted", Some("TerminationByKubelet")) => {
                    Self::Failed(Weight::ApplicationOnly, "evicted under node pressure".into())
                }
                _ => Self::Excused,
            });
        }
        let ended_by_others = pod.occupant.terminating || status.disruption.is_some();
        match trouble {
            Some(Trouble::Exited { code, reason }) => Some(match reason.as_str() {
                _ if ended_by_others && !DISK_FAULTS.contains(code) => Self::Stopped,
                "OOMKilled" => Self::Excused,
                _ if START_ERRORS.contains(&reason.as_str()) => {
                    Self::Failed(Weight::OnceVouched, reason.clone())
                }
                _ if NEVER_THE_NODE.contains(code) => Self::Excused,
                "" | "Error" => Self::failed(format_smolstr!("exit code {code}")),
                _ => Self::failed(format_smolstr!("exit code {code} ({reason:.40})")),
            }),
            _ if ended_by_others => status.has_ended().then_some(Self::Stopped),
            Some(Trouble::Waiting(reason)) if START_ERRORS.contains(&reason.as_str()) => {
                Some(Self::Failed(Weight::OnceVouched, reason.clone()))
            }
            _ => status.has_ended().then(|| Self::failed("phase Failed".into())),
        }
    }

    /// For a pod that has had all its time to start.
    pub fn of_unstarted(waiting_for: Option<&Text>) -> Self {
        match waiting_for {
            None => Self::failed(Text::new_static("did not start")),
            Some(reason) if PULL_ERRORS.contains(&reason.as_str()) => {
                Self::Failed(Weight::OnceVouched, reason.clone())
            }
            Some(_) => Self::Excused,
        }
    }

    fn failed(cause: Text) -> Self {
        Self::Failed(Weight::Full, cause)
    }
}

/// Whether Kubernetes already knows that the node is going or down, and so why its pods end.
pub fn is_known_to_be_down(node: &Node) -> bool {
    node.leaving || node.taints.iter().any(|taint| DOWN_TAINTS.contains(&taint.key.as_str()))
}
