//! Checks the running totals against what they are totals of.

use foldhash::HashMap;

use super::Engine;
use super::ids::AccountId;
use super::nodes::Sitter;
use crate::model::Resources;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the books disagree about {0}")]
pub struct Discrepancy(String);

fn agree<T: PartialEq + std::fmt::Debug>(
    what: impl Fn() -> String,
    kept: &T,
    counted: &T,
) -> Result<(), Discrepancy> {
    if kept == counted {
        return Ok(());
    }
    Err(Discrepancy(format!("{}: {kept:?} is kept, but {counted:?} is counted", what())))
}

impl Engine {
    /// Counts everything afresh, so it takes time in proportion to the cluster.
    pub fn audit(&self) -> Result<(), Discrepancy> {
        self.audit_seats()?;
        let nodes = self.framework.nodes();
        let mut accounts: HashMap<AccountId, (Resources, Resources, u64)> = HashMap::default();
        for (_, app) in self.apps.table.iter() {
            let (mut used, mut reserved) = (Resources::default(), Resources::default());
            let seats = app.pods.iter().filter_map(|pod| self.pods[*pod].seat);
            agree(
                || format!("the seated pods of {}", app.key),
                &(app.seated as usize),
                &seats.clone().count(),
            )?;
            seats.for_each(|seat| used += &nodes[seat].room);
            app.slots.iter().for_each(|slot| used += &self.slots[*slot].charged);
            agree(|| format!("the usage of {}", app.key), &app.used, &used)?;
            let funding = app.asks.iter().filter_map(|ask| self.line.asks[*ask].funding.as_ref());
            funding.for_each(|funding| reserved += &funding.amount);
            for account in &app.accounts {
                let total = accounts.entry(*account).or_default();
                total.0 += &used;
                total.1 += &reserved;
                total.2 += u64::from(app.is_open());
            }
        }
        self.ledger.accounts.iter().try_for_each(|(id, account)| {
            let kept = (account.used.clone(), account.reserved.clone(), account.applications);
            agree(|| account.name(), &kept, &accounts.remove(&id).unwrap_or_default())
        })
    }

    /// Whether nothing is charged, held or remembered for any application.
    pub fn is_at_rest(&self) -> bool {
        let mut accounts = self.ledger.accounts.iter().map(|(_, account)| account);
        self.apps.table.len()
            + self.slots.table.len()
            + self.line.asks.len()
            + self.line.lanes.len()
            == 0
            && self.timers.next().is_none()
            && accounts.all(|account| {
                account.holder.is_none() && account.claims.is_empty() && account.settled().is_zero()
            })
            && self.tree.queues.iter().all(|(_, queue)| queue.spec.declared)
    }

    fn audit_seats(&self) -> Result<(), Discrepancy> {
        let nodes = self.framework.nodes();
        let pods = self.pods.table.iter().filter_map(|(id, entry)| {
            Some((
                entry.seat?,
                if entry.pod.membership.is_some() { Sitter::Pod(id) } else { Sitter::Foreign },
            ))
        });
        let slots =
            self.slots.table.iter().filter_map(|(id, slot)| Some((slot.seat?, Sitter::Slot(id))));
        let held = self.holds.holders.iter().flat_map(|holder| holder.seats.iter().flatten());
        let inherited = self
            .line
            .asks
            .iter()
            .flat_map(|(_, ask)| &ask.reclaim)
            .flat_map(|reclaim| reclaim.seats());
        let mut seats = 0;
        for (seat, sitter) in
            pods.chain(slots).chain(held.chain(inherited).map(|seat| (*seat, Sitter::Tentative)))
        {
            agree(|| "who has a seat".into(), &nodes[seat].sitter, &sitter)?;
            seats += 1;
        }
        agree(|| "the number of seats".into(), &nodes.seat_count(), &seats)?;
        nodes.all().iter().try_for_each(|id| {
            let mut free = nodes.node(id).map(|node| node.allocatable.clone()).unwrap_or_default();
            nodes.seats_on(id).for_each(|seat| free -= &seat.room);
            agree(|| format!("the free room of node {}", nodes[id].name), &nodes[id].free, &free)
        })
    }
}
