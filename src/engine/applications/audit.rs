//! Checks this layer's counts and timers, and lists what it has taken from the layers below.

use super::pods::PodState;
use super::slots::SlotState;
use super::waiters::Want;
use super::{App, Applications, Timer};
use crate::engine::audit::{Discrepancy, agree};
use crate::engine::ids::AppId;
use crate::engine::line::Line;
use crate::engine::nodes::{SeatId, Sitter};
use crate::engine::placement::Placement;
use crate::engine::quota::Charge;

impl Applications {
    pub fn seats(&self) -> impl Iterator<Item = (SeatId, Sitter)> {
        let pods = self.pods.iter().filter_map(|(id, pod)| Some((pod.seat?, pod.sitter(id))));
        pods.chain(self.slots.iter().filter_map(|(id, slot)| Some((slot.seat?, Sitter::Slot(id)))))
    }

    pub fn charges<'a>(
        &'a self,
        placement: &'a Placement,
    ) -> impl Iterator<Item = (AppId, Charge<'a>)> {
        let pods = self
            .pods
            .iter()
            .filter_map(|(id, pod)| Some((pod.app?, self.charge_of(id, placement)?)));
        pods.chain(self.slots.iter().map(|(_, slot)| (slot.app, slot.charge())))
    }

    /// Whether nothing is kept for any application.
    pub fn is_at_rest(&self) -> bool {
        self.apps.iter().count() + self.slots.iter().count() == 0
            && self.namespace_turns.is_empty()
            && self.shown.is_empty()
            && self.next_deadline().is_none()
    }

    pub fn audit(&self, line: &Line) -> Result<(), Discrepancy> {
        self.apps.iter().try_for_each(|(id, app)| self.audit_app(id, app))?;
        let sum =
            |count: fn(&App) -> usize| self.apps.iter().map(|(_, app)| count(app)).sum::<usize>();
        let members = self.pods.iter().filter(|(_, pod)| pod.app.is_some()).count();
        agree(|| "the number of members".into(), sum(|app| app.pods.len()), members)?;
        agree(
            || "the number of slots".into(),
            sum(|app| app.slots.len()),
            self.slots.iter().count(),
        )?;
        agree(
            || "the number of gangs".into(),
            self.apps.gang_count(),
            sum(|app| app.gang.iter().count()),
        )?;
        let entries = line.entries().map(|(id, entry)| (id, entry.app)).collect::<Vec<_>>();
        agree(
            || "the entries".into(),
            self.waiters.iter().map(|(id, it)| (id, it.app)).collect(),
            entries,
        )?;
        agree(
            || "the number of entries".into(),
            sum(|app| app.entries.len()),
            line.entries().count(),
        )?;
        agree(
            || "whether placeholders' names are current".into(),
            self.slots.are_names_current(),
            true,
        )?;
        for (id, pod) in self.pods.iter() {
            let is_linked = match pod.state() {
                PodState::Joined => false,
                PodState::InLine(entry) => self.waiters[entry].want == Want::Pod(id),
                PodState::Placeholder(slot) => self.slots[slot].placeholder_pod() == Some(id),
                PodState::Seated { .. } | PodState::Binding | PodState::Bound => pod.seat.is_some(),
                PodState::Outside | PodState::Abandoned => pod.app.is_none(),
                PodState::WithGang => pod.group.is_some(),
            };
            agree(
                || format!("whether {} is rightly {:?}", pod.pod.name, pod.state()),
                is_linked,
                true,
            )?;
        }
        let elsewhere = self.slots.iter().filter(|(_, it)| it.state() == SlotState::Elsewhere);
        agree(|| "the executors elsewhere".into(), self.elsewhere.len(), elsewhere.count())?;
        self.swap_taints.audit()?;
        self.timers.audit(|timer| match timer {
            Timer::Gang(app, _) => self.apps.get(app).is_some_and(|app| app.gang.is_some()),
            Timer::Refile(app)
            | Timer::Runtime(app)
            | Timer::Overrun(app)
            | Timer::TellWorkload(app) => self.apps.get(app).is_some(),
            Timer::Workload(app) => self.apps.get(app).is_some_and(|it| it.vacancies.is_some()),
            Timer::NextPod(entry) => self.waiters.get(entry).is_some(),
            Timer::Slot(slot) => self.slots.get(slot).is_some(),
            Timer::Rebind(pod) | Timer::Ending(pod) | Timer::Grace(pod) => {
                self.pods.contains(pod) && self.pods[pod].app.is_some()
            }
        })
    }

    fn audit_app(&self, id: AppId, app: &App) -> Result<(), Discrepancy> {
        let pods = || app.pods.iter().map(|pod| &self.pods[*pod]);
        let seated = pods().filter(|pod| pod.seat.is_some() && pod.app == Some(id)).count();
        agree(|| format!("the seated pods of {}", app.key), app.seated as usize, seated)?;
        let kept = app.slots.iter().filter(|it| self.slots[**it].state() == SlotState::Kept);
        let counted = app.vacancies.as_ref().map_or(0, |vacancies| vacancies.kept());
        agree(|| format!("the kept slots of {}", app.key), counted, kept.count())?;
        for (index, group) in app.gang.iter().flat_map(|gang| gang.groups.iter().enumerate()) {
            let members = || pods().filter(|pod| pod.group == Some(index));
            let slots = app.slots.iter().map(|slot| &self.slots[*slot]);
            let counted = [
                members().filter(|pod| pod.seat.is_some()).count(),
                members().filter(|pod| pod.state() == PodState::WithGang).count(),
                slots
                    .filter(|slot| slot.group == index && slot.state() == SlotState::Unused)
                    .count(),
                app.entries
                    .iter()
                    .filter(|it| self.waiters[**it].want == Want::Slot(index))
                    .count(),
            ];
            let kept = [
                group.seated as usize,
                group.waiting.len(),
                group.unused.len(),
                group.wanted.len(),
            ];
            agree(|| format!("the group {:?} of {}", group.name, app.key), kept, counted)?;
        }
        Ok(())
    }
}
