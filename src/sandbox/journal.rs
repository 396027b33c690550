//! A record of what happened to pods, in the API server's order.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use kube::Client;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::changes::{Change, changes};
use super::{Phase, SeenPod};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Created,
    Bound,
    Running,
    /// A container has ended, which may show before the pod's phase does.
    Exited,
    Succeeded,
    Failed,
    Gone,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub at: Instant,
    pub step: Step,
    pub pod: Arc<SeenPod>,
}

pub struct Journal {
    entries: watch::Receiver<Vec<Entry>>,
    _watch: AbortOnDropHandle<()>,
}

impl Journal {
    /// Records the pods that exist, and from then on every step of every pod.
    pub async fn start(client: Client) -> Self {
        let (writer, entries) = watch::channel(Vec::new());
        let mut changes = changes(client, SeenPod::has_ended);
        while let Some(change @ (Change::Put(..) | Change::Gone(_))) = changes.next().await {
            writer.send_modify(|entries| record(entries, change));
        }
        let watch = async move {
            while let Some(change) = changes.next().await {
                writer.send_modify(|entries| record(entries, change));
            }
        };
        Self { entries, _watch: AbortOnDropHandle::new(tokio::spawn(watch)) }
    }

    /// The entries after the first `skip`.
    pub fn entries(&self, skip: usize) -> Vec<Entry> {
        self.entries.borrow().get(skip..).unwrap_or_default().to_vec()
    }

    /// The same, once there is at least one.
    pub async fn next_entries(&self, skip: usize) -> Vec<Entry> {
        drop(self.entries.clone().wait_for(|entries| entries.len() > skip).await);
        self.entries(skip)
    }

    /// The pods that took `step`, as they were then, each with its place in the journal.
    pub fn pods(
        &self,
        step: Step,
        wanted: impl Fn(&SeenPod) -> bool,
    ) -> Vec<(usize, Arc<SeenPod>)> {
        let entries = self.entries.borrow();
        let found = entries.iter().enumerate().filter(|(_, it)| it.step == step && wanted(&it.pod));
        found.map(|(place, entry)| (place, entry.pod.clone())).collect()
    }
}

fn record(entries: &mut Vec<Entry>, change: Change<SeenPod>) {
    let at = Instant::now();
    let (before, pod) = match change {
        Change::Put(before, pod) => (before, pod),
        Change::Gone(pod) => return entries.push(Entry { at, step: Step::Gone, pod }),
        Change::Synced => return,
    };
    let reached = |pod: &SeenPod| {
        let phase = match pod.status.phase {
            Phase::Running => Some(Step::Running),
            Phase::Succeeded => Some(Step::Succeeded),
            Phase::Failed => Some(Step::Failed),
            Phase::Pending | Phase::Unknown => None,
        };
        [
            Some(Step::Created),
            pod.node().map(|_| Step::Bound),
            pod.exit_code().map(|_| Step::Exited),
            phase,
        ]
    };
    let earlier = before.as_deref().map(reached).unwrap_or_default();
    let steps = reached(&pod).into_iter().filter(|step| !earlier.contains(step)).flatten();
    entries.extend(steps.map(|step| Entry { at, step, pod: pod.clone() }));
}
