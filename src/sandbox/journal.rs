//! A record of what happened to pods, in the API server's order.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use futures::StreamExt;
use kube::Client;
use tokio_util::task::AbortOnDropHandle;

use super::changes::{Change, changes};
use super::{Phase, SeenPod};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    Created,
    Bound,
    Running,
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
    entries: Arc<Mutex<Vec<Entry>>>,
    _watch: AbortOnDropHandle<()>,
}

impl Journal {
    /// Records the pods that exist, and from then on every step of every pod.
    pub async fn start(client: Client) -> Self {
        let entries = Arc::<Mutex<Vec<Entry>>>::default();
        let mut changes = changes(client, SeenPod::has_ended);
        while let Some(change @ (Change::Put(..) | Change::Gone(_))) = changes.next().await {
            record(&entries, change);
        }
        let shared = entries.clone();
        let watch = changes.for_each(move |change| std::future::ready(record(&shared, change)));
        Self { entries, _watch: AbortOnDropHandle::new(tokio::spawn(watch)) }
    }

    /// The entries after the first `skip`.
    pub fn entries(&self, skip: usize) -> Vec<Entry> {
        lock(&self.entries).get(skip..).unwrap_or_default().to_vec()
    }

    /// The pods that took `step`, as they were then, each with its place in the journal.
    pub fn pods(
        &self,
        step: Step,
        wanted: impl Fn(&SeenPod) -> bool,
    ) -> Vec<(usize, Arc<SeenPod>)> {
        let entries = lock(&self.entries);
        let found = entries.iter().enumerate().filter(|(_, it)| it.step == step && wanted(&it.pod));
        found.map(|(place, entry)| (place, entry.pod.clone())).collect()
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn record(entries: &Mutex<Vec<Entry>>, change: Change<SeenPod>) {
    let at = Instant::now();
    let (before, pod) = match change {
        Change::Put(before, pod) => (before, pod),
        Change::Gone(pod) => return lock(entries).push(Entry { at, step: Step::Gone, pod }),
        Change::Synced => return,
    };
    let reached = |pod: &SeenPod| {
        let phase = match pod.status.phase {
            Phase::Running => Some(Step::Running),
            Phase::Succeeded => Some(Step::Succeeded),
            Phase::Failed => Some(Step::Failed),
            Phase::Pending | Phase::Unknown => None,
        };
        [Some(Step::Created), pod.node().map(|_| Step::Bound), phase]
    };
    let earlier = before.as_deref().map(reached).unwrap_or_default();
    let steps = reached(&pod).into_iter().filter(|step| !earlier.contains(step)).flatten();
    lock(entries).extend(steps.map(|step| Entry { at, step, pod: pod.clone() }));
}
