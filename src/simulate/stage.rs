//! The engine on a scenario, where every write succeeds at once and no pod ends by itself.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use super::Scenario;
use super::server::{ApiServer, Deletion, Outcome};
use crate::config::Config;
use crate::engine::views::{AppFilter, AppRow};
use crate::engine::{Action, Engine, Event, Inference, Object};
use crate::model::devices::{Claim, DeviceObject, DeviceWrite};
use crate::model::storage::Key;
use crate::model::{AppKey, Namespace, Phase, Pod, PodRef, Text, Time, Wanted};
use crate::workloads::{self, Source};

/// What was done to one application.
#[derive(Default)]
pub(super) struct Deeds {
    pub nodes: BTreeSet<Text>,
    pub first_bound_after: Option<Duration>,
    pub preempted: usize,
    pub failed: usize,
    /// Why pods were preempted or failed.
    pub cause: Option<Text>,
}

pub(super) struct Stage<'a> {
    scenario: &'a Scenario,
    pub engine: Engine,
    pub now: Time,
    server: ApiServer,
    claims: HashMap<Key, Arc<Claim>>,
    pub deeds: BTreeMap<AppKey, Deeds>,
    pub warnings: BTreeSet<String>,
}

impl<'a> Stage<'a> {
    pub fn new(scenario: &'a Scenario, config: Arc<Config>) -> Self {
        let mut stage = Self {
            scenario,
            engine: Engine::new(0),
            now: scenario.now,
            server: ApiServer::default(),
            claims: HashMap::default(),
            deeds: BTreeMap::new(),
            warnings: scenario.warnings.clone(),
        };
        stage.tell(Event::Configured(config));
        for name in scenario.implied_namespaces() {
            stage.load(Object::Namespace(Namespace::named(name)));
        }
        scenario.objects.iter().for_each(|object| stage.load(object.clone()));
        let has_storage = scenario.objects.iter().any(|it| matches!(it, Object::Storage(_)));
        let mut waiting =
            stage.server.pods.values().filter(|pod| pod.membership.is_some() && pod.awaits_node());
        if !has_storage && waiting.any(|pod| pod.occupant.volumes.is_some()) {
            let advice =
                "some pods that wait have volumes; add pvc,pv,storageclasses,csinodes to the dump";
            stage.warnings.insert(advice.into());
        }
        stage.tell(Event::Lead);
        stage
    }

    pub fn applications(&self) -> BTreeMap<AppKey, AppRow> {
        let rows = self.engine.applications(self.now, &AppFilter::default()).applications;
        let key = |row: &AppRow| AppKey { namespace: row.namespace.clone(), id: row.id.clone() };
        rows.into_iter().map(|row| (key(&row), row)).collect()
    }

    pub fn play(&mut self, horizon: Duration) {
        let end = self.now + horizon;
        loop {
            self.engine.run(self.now);
            let actions = self.engine.take_actions();
            if actions.is_empty() {
                let Some(due) = self.engine.next_deadline().filter(|due| *due <= end) else {
                    return;
                };
                self.now = self.now.max(due);
            }
            actions.into_iter().for_each(|action| self.carry_out(action));
        }
    }

    fn tell(&mut self, event: Event) {
        self.engine.handle(self.now, event);
    }

    fn load(&mut self, object: Object) {
        if let Object::Devices(DeviceObject::Claim(claim)) = &object {
            self.claims.insert(claim.key.clone(), claim.clone());
        }
        self.server.load(object);
        self.deliver();
    }

    fn deliver(&mut self) {
        self.server.take_events().into_iter().for_each(|event| self.tell(event));
    }

    fn deeds_of(&mut self, pod: &Pod) -> &mut Deeds {
        let id = pod.membership.as_ref().map(|it| it.app_id.clone()).unwrap_or_default();
        self.deeds.entry(AppKey { namespace: pod.namespace().clone(), id }).or_default()
    }

    fn carry_out(&mut self, action: Action) {
        match self.server.carry_out(self.now, action) {
            Outcome::Bound(uid) => {
                self.server.update(&uid, |pod| pod.status.phase = Phase::Running);
                let (pod, elapsed) =
                    (self.server.pods[&uid].clone(), self.now.since(self.scenario.now));
                let deeds = self.deeds_of(&pod);
                deeds.nodes.extend(pod.node);
                deeds.first_bound_after.get_or_insert(elapsed);
            }
            Outcome::Preempted { pod, message, deletion } => {
                let deletion = match deletion {
                    Deletion::Stopping => self.server.remove(&pod.uid),
                    done => done,
                };
                if let Deletion::Gone(pod) = deletion {
                    let deeds = self.deeds_of(&pod);
                    deeds.preempted += 1;
                    deeds.cause = Some(message);
                }
            }
            Outcome::Failed { pod, message } => {
                let deeds = self.deeds_of(&self.server.pods[&pod].clone());
                deeds.failed += 1;
                deeds.cause = Some(message);
            }
            Outcome::Unhandled(Action::Infer(pod)) => {
                let inference = self.infer(&pod).unwrap_or_else(|cause| {
                    self.warnings
                        .insert(format!("gangs of unknown size are scheduled singly: {cause}"));
                    Inference::default()
                });
                self.tell(Event::Inferred(pod.uid, Ok(inference)));
            }
            Outcome::Unhandled(Action::ReadWorkload(app, _)) => {
                self.tell(Event::WorkloadRead(app, Some(Wanted::default())));
            }
            Outcome::Unhandled(Action::Devices(write)) => {
                if let DeviceWrite::Status { claim, status, .. } = *write
                    && let Some(claim) = self.claims.get(&claim).map(|it| it.patched(&status))
                {
                    self.load(Object::Devices(DeviceObject::Claim(claim.into())));
                }
            }
            // A volume is taken to be provisioned once its pod has a node.
            _ => {}
        }
        self.deliver();
    }

    fn infer(&self, pod: &PodRef) -> Result<Inference, Text> {
        let pod = self.server.pods.get(&pod.uid).ok_or("the pod is gone")?;
        let membership = pod.membership.as_deref().ok_or("the pod is not Muster's")?;
        let source = Source::of(&pod.occupant.labels, membership);
        match source.map_err(|error| error.to_string())? {
            Source::Spark { .. } | Source::Coordinator => {
                let properties = self.scenario.spark_properties.get(pod.uid());
                let properties =
                    properties.ok_or("add configmaps to the dump, for Spark's settings")?;
                let gang = workloads::submitted_driver_gang(&pod.occupant, properties, None);
                gang.map_err(|error| error.to_string().into())
            }
            Source::Owner(owner) => {
                let size = self.scenario.job_sizes.get(&owner.uid).ok_or("add jobs to the dump")?;
                Ok(workloads::gang_like(&pod.occupant, membership, *size))
            }
            Source::PodGroup(_) => Err("PodGroups are not simulated".into()),
        }
    }
}
