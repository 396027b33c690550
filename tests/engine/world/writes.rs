//! The engine's actions, as the API server carries them out.

use std::sync::Arc;

use muster::engine::{Action, Event, Inference, NodePatch, Placeholder, Refusal};
use muster::model::{
    GangSpec, Labels, Membership, Occupant, Phase, Pod, PodRef, SparkRole, Text, keys, wire,
};
use muster::sandbox::pretend::script;

use super::{Due, Stored, World};

impl World {
    pub(super) fn send_actions(&mut self) {
        for action in self.engine.take_actions() {
            self.trace(|| describe(&action));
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
        self.inferences_asked += usize::from(matches!(action, Action::Infer(_)));
        let unlucky = self.random.f64() < self.faults.refusals;
        match (self.refuses)(&action).or(unlucky.then_some(403)) {
            Some(status) => self.refuse(action, status),
            None => {
                if self.random.f64() < self.faults.repeats {
                    self.apply(action.clone());
                }
                self.apply(action);
            }
        }
    }

    pub(super) fn apply(&mut self, action: Action) {
        let is_pending = |world: &Self, pod: &PodRef| {
            world.pods.get(&pod.uid).is_some_and(|stored| stored.pod.awaits_node())
        };
        match action {
            Action::Bind(binding) if is_pending(self, &binding.pod) => {
                self.check_gang(&binding);
                self.place(&binding.pod.uid, binding.node, |stored| {
                    stored.pod.membership_mut().unwrap().record = Some(binding.record);
                });
            }
            Action::Bind(_) => self.refuse(action, 409),
            Action::CreatePlaceholder(placeholder) => self.create_placeholder(*placeholder),
            Action::DeletePlaceholder(pod) => self.remove(&pod.uid),
            Action::Preempt { pod, .. } => {
                if self.pods.get(&pod.uid).is_some_and(|stored| !stored.pod.occupant.terminating) {
                    self.preempted.push(pod.name);
                    self.disrupt(&pod.uid, "PreemptionByScheduler");
                }
            }
            Action::Fail { pod, reason, .. } if is_pending(self, &pod) => {
                self.update(&pod.uid, |stored| {
                    (stored.pod.status.phase, stored.pod.status.reason) =
                        (Phase::Failed, reason.into());
                })
            }
            Action::SetUnscheduled(pod, condition) if is_pending(self, &pod) => {
                self.update(&pod.uid, |stored| {
                    stored.pod.status.unscheduled = Some(condition.into())
                });
            }
            Action::Fail { .. } | Action::SetUnscheduled(..) => {}
            Action::PatchNode(patch) => self.patch_node(patch),
            Action::Infer(pod) => self.infer(&pod),
            Action::Notify(notice) => self.notices.push(notice),
            other => self.unhandled.push(other),
        }
    }

    fn refuse(&mut self, action: Action, status: u16) {
        self.trace(|| format!("  refused: {}", describe(&action)));
        let refusal = Refusal { status, message: "the model says no".into() };
        self.deliver("replies", Event::Refused(action.into(), refusal));
    }

    fn create_placeholder(&mut self, placeholder: Placeholder) {
        if self.by_name.contains_key(&placeholder.name) {
            return;
        }
        self.placeholders_made += 1;
        let membership = Membership {
            app_id: placeholder.app.id,
            task_group: Some(placeholder.task_group),
            placeholder: true,
            record: Some(placeholder.record),
            ..Membership::default()
        };
        let uid = self.new_uid();
        let pod = Pod {
            name: placeholder.name,
            occupant: Arc::new(Occupant {
                uid: uid.clone(),
                ..Occupant::clone(&placeholder.member)
            }),
            node: placeholder.node,
            membership: Some(membership.into()),
            ..Pod::default()
        };
        let is_orphan = !self.pods.contains_key(&placeholder.owner.uid);
        self.insert(Stored { owner: Some(placeholder.owner.uid), ..Stored::new(pod) });
        if is_orphan {
            self.remove(&uid);
        }
    }

    fn patch_node(&mut self, patch: NodePatch) {
        let Some(node) = self.nodes.get_mut(&patch.node) else { return };
        node.labels = patched(&node.labels, &patch.labels);
        node.annotations = patched(&node.annotations, &patch.annotations);
        let key = patch.add_taint.as_ref().map(|taint| &taint.key).or(patch.remove_taint.as_ref());
        if key.is_some_and(|key| key == keys::SWAP_FENCE) {
            node.fenced = patch.add_taint.is_some();
        } else {
            node.taints.retain(|taint| Some(&taint.key) != key);
            node.taints.extend(patch.add_taint);
        }
        self.publish_node(&patch.node);
    }

    /// Sizes a pretend driver's gang from its script.
    fn infer(&mut self, pod: &PodRef) {
        let Some(driver) = self.pods.get(&pod.uid).filter(|_| self.answers_inference) else {
            return;
        };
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

fn describe(action: &Action) -> String {
    match action {
        Action::Bind(binding) => format!("bind {} to {}", binding.pod, binding.node),
        Action::CreatePlaceholder(it) => {
            format!("create {} on {:?}: {}", it.name, it.node, it.member.shape.requests)
        }
        Action::DeletePlaceholder(pod) => format!("delete {pod}"),
        Action::SetUnscheduled(pod, it) => format!("tell {pod}: {:?}, {}", it.reason, it.message),
        other => format!("{other:?}"),
    }
}

fn patched(old: &Labels, changes: &[(Text, Option<Text>)]) -> Labels {
    let kept = old.filtered(|key| changes.iter().all(|(changed, _)| changed != key));
    let set = changes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
    set.chain(kept.iter()).map(|(key, value)| (key.clone(), value.clone())).collect()
}
