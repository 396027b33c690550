//! The engine's actions on their way to the API server: late, refused or repeated.

use muster::engine::{Action, Event, Inference};
use muster::model::{GangSpec, Pod, PodRef, Shape, SparkRole, Text, Wanted, wire};
use muster::sandbox::pretend::script;
use muster::simulate::server::Outcome;

use super::{Due, World};

impl World {
    pub(super) fn send_actions(&mut self) {
        for action in self.engine.take_actions() {
            self.trace(|| describe(&action));
            if let Action::Archive(ended) = &action {
                self.history.iter_mut().for_each(|history| history.add(ended));
                continue;
            }
            self.actions.iter_mut().for_each(|all| all.push((self.now, action.clone())));
            let stream = match action {
                Action::SetUnscheduled(..) => Some("conditions"),
                Action::PatchNode(_) => Some("node patches"),
                _ => None,
            };
            let at = self.soon(stream);
            self.schedule(at, Due::Write(action));
        }
    }

    pub(super) fn write(&mut self, action: Action) {
        self.conditions_written += usize::from(matches!(action, Action::SetUnscheduled(..)));
        self.inferences_asked +=
            usize::from(matches!(action, Action::Infer(_) | Action::ReadWorkload(..)));
        let unlucky = self.random.f64() < self.faults.refusals;
        match (self.refuses)(&action).or(unlucky.then_some(403)) {
            Some(status) => {
                self.server.refuse(action, status, "the model says no");
                self.publish();
            }
            None => {
                if self.random.f64() < self.faults.repeats {
                    self.apply(action.clone());
                }
                self.apply(action);
            }
        }
    }

    pub(super) fn apply(&mut self, action: Action) {
        if let Action::Bind(binding) = &action
            && self.awaits_node(&binding.pod)
        {
            self.check_gang(binding);
            self.check_claims(binding);
        }
        if let Action::Preview(asked) = action {
            let mut shape = Shape::clone(&asked.member.shape);
            (self.admission)(&mut shape);
            return self.deliver("replies", Event::Previewed(asked, Some(shape.into())));
        }
        let outcome = self.server.carry_out(self.now, action);
        self.publish();
        match outcome {
            Outcome::Bound(uid) => self.placed(&uid),
            Outcome::PlaceholderCreated { uid, owner } => {
                self.placeholders_made += 1;
                let is_orphan = !self.pods.contains_key(&owner);
                self.created(&uid, Some(owner));
                if is_orphan {
                    self.remove(&uid);
                }
            }
            Outcome::PlaceholderDeleted(uid, deletion) => self.deleted(&uid, deletion),
            Outcome::Preempted { pod, deletion, .. } => {
                self.preempted.push(pod.name);
                self.disrupted(&pod.uid, deletion);
            }
            Outcome::Failed { .. } | Outcome::Settled => {}
            Outcome::Unhandled(Action::Infer(pod)) => self.infer(&pod),
            Outcome::Unhandled(Action::ReadWorkload(app, workload)) => {
                let of_any_job = Wanted::always(self.jobs_want.unwrap_or_default());
                let known = self.workloads.get(&workload.object.name).copied();
                self.deliver(
                    "replies",
                    Event::WorkloadRead(app, known.unwrap_or(Some(of_any_job))),
                );
            }
            Outcome::Unhandled(Action::Devices(write)) => self.write_claim(write),
            Outcome::Unhandled(Action::Notify(notice)) => self.notices.push(notice),
            Outcome::Unhandled(other) => self.unhandled.push(other),
        }
    }

    /// Sizes a pretend driver's gang from its script, or a Job's.
    fn infer(&mut self, pod: &PodRef) {
        let Some(driver) = self.pods.get(&pod.uid).filter(|_| self.answers_inference) else {
            return;
        };
        if let Some(count) = self.jobs_want.filter(|_| driver.owner.is_some()) {
            let gang = GangSpec::like(&driver.pod.occupant, None, count);
            let inference = Ok(Inference { gang, ..Inference::default() });
            return self.deliver("replies", Event::Inferred(pod.uid.clone(), inference));
        }
        let script = |key| driver.annotations.get(key).ok_or(Text::from("it has no settings"));
        let inference = script(script::EXECUTOR_TEMPLATE).and_then(|template| {
            let executor = Pod::new(serde_json::from_str::<wire::Pod>(template).unwrap(), &[]);
            let count: u32 = script(script::EXECUTORS)?.parse().unwrap();
            let mut gang =
                GangSpec::like(&driver.pod.occupant, Some(&SparkRole::Driver.task_group()), 1);
            gang.groups.extend(
                GangSpec::like(&executor.occupant, Some(&SparkRole::Executor.task_group()), count)
                    .groups,
            );
            Ok(Inference { gang, ..Inference::default() })
        });
        self.deliver("replies", Event::Inferred(pod.uid.clone(), inference));
    }
}

pub(super) fn describe(action: &Action) -> String {
    match action {
        Action::Bind(binding) => format!("bind {} to {}", binding.pod, binding.node),
        Action::CreatePlaceholder(it) => {
            format!("create {} on {:?}: {}", it.name, it.node, it.member.shape.requests)
        }
        Action::DeletePlaceholder(pod) => format!("delete {pod}"),
        Action::SetUnscheduled(pod, it) => format!("tell {pod}: {:?}, {}", it.reason, it.message),
        Action::Preview(it) => format!("preview {} of {}", it.task_group, it.app),
        other => format!("{other:?}"),
    }
}
