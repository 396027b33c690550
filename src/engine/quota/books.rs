//! What each application uses and has set aside, and the accounts that it counts in.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::ledger::{Account, Sign};
use super::{Applicant, Charge, Choice, Placed, Quotas, Signal, Unplaced};
use crate::engine::audit::{Discrepancy, agree};
use crate::engine::ids::{AccountId, AppId, QueueId};
use crate::model::{Resources, Text};

#[derive(Debug)]
pub struct Books {
    pub placed: Result<Placed, Unplaced>,
    /// The queue's own account, its ancestors', and those of the user's limits; the leaf's first.
    pub accounts: SmallVec<[AccountId; 4]>,
    /// By its pods and slots.
    pub used: Resources,
    /// How many of its entries have quota set aside.
    pub set_asides: u32,
    pub has_started: bool,
    is_service: bool,
    pub(super) user: Text,
}

impl Books {
    pub fn queue(&self) -> Option<QueueId> {
        self.placed.as_ref().ok().map(|placed| placed.queue)
    }

    /// Whether it counts towards `maxapplications`.
    pub fn is_open(&self) -> bool {
        self.has_started || self.set_asides > 0
    }
}

impl Quotas {
    /// Finds an application a queue, and gives it empty books there.
    pub fn open(&mut self, app: AppId, who: &Applicant, choice: Choice, is_service: bool) {
        let placed = self.enter_queue(who, choice);
        let mut accounts = SmallVec::new();
        for queue in placed.iter().flat_map(|placed| self.tree.path(placed.queue)) {
            let queue = &self.tree[queue];
            accounts.push(queue.account);
            for limit in queue.spec.limits_for(who.user) {
                accounts.push(self.ledger.join_limit(queue.account, limit));
            }
        }
        let (used, set_asides, has_started) = Default::default();
        let books = Books {
            placed,
            accounts,
            used,
            set_asides,
            has_started,
            is_service,
            user: who.user.name.clone(),
        };
        self.books.insert(app, books);
    }

    /// For an application that uses nothing any more.
    pub fn close(&mut self, app: AppId) {
        self.set_started(app, false);
        let books = self.books.remove(app);
        books.accounts.iter().for_each(|account| self.ledger.leave_limit(*account));
        if let Some(queue) = books.queue() {
            let lowest_left = self.tree.leave(queue, &mut self.ledger);
            if lowest_left != queue {
                self.changes.note(lowest_left, self.tree.len());
            }
        }
    }

    pub fn queue_path(&self, app: AppId) -> Option<&Text> {
        self.books[app].queue().map(|queue| &self.tree[queue].spec.path)
    }

    pub fn set_started(&mut self, app: AppId, has_started: bool) {
        if has_started && !self.books[app].has_started {
            self.signals.push(Signal::Opened(app));
        }
        self.update(app, |books| books.has_started = has_started);
    }

    /// Replaces what one pod or slot costs.
    pub fn recharge(&mut self, app: AppId, old: Option<Charge>, new: Option<Charge>) {
        let books = &mut self.books[app];
        for (charge, sign) in [(old, Sign::Remove), (new, Sign::Add)] {
            let Some(charge) = charge else { continue };
            sign.apply(&mut books.used, charge.amount);
            books.accounts.iter().for_each(|account| self.ledger[*account].count(&charge, sign));
        }
        let Some(leaf) = books.queue() else { return };
        self.changes.note(leaf, self.tree.len());
        old.into_iter().for_each(|old| self.count_use(app, leaf, old.amount, Sign::Remove));
        new.into_iter().for_each(|new| self.count_use(app, leaf, new.amount, Sign::Add));
        let nothing = Resources::default();
        if old.is_some_and(|old| !old.amount.fits_in(new.map_or(&nothing, |new| new.amount))) {
            self.signal_freed(app);
            let guaranteed = self.tree.path(leaf).filter(|it| !self.tree[*it].guaranteed.is_zero());
            self.signals.extend(guaranteed.map(Signal::BelowGuarantee));
        }
    }

    pub fn set_aside(&mut self, app: AppId, amount: &Resources) {
        self.each_account(app, |account| account.set_aside += amount);
        self.update(app, |books| books.set_asides += 1);
    }

    pub fn release(&mut self, app: AppId, amount: &Resources) {
        self.each_account(app, |account| account.set_aside -= amount);
        self.signal_freed(app);
        self.update(app, |books| books.set_asides -= 1);
    }

    /// Counts set-aside quota as good as used, while victims make way for it.
    pub fn add_incoming(&mut self, app: AppId, amount: &Resources) {
        self.each_account(app, |account| account.incoming += amount);
    }

    pub fn remove_incoming(&mut self, app: AppId, amount: &Resources) {
        self.each_account(app, |account| account.incoming -= amount);
    }

    /// `charges` are those of every pod and slot, and `set_asides` each with its incoming part.
    pub fn audit<'a>(
        &self,
        charges: impl Iterator<Item = (AppId, Charge<'a>)>,
        set_asides: impl Iterator<Item = (AppId, &'a Resources, Option<&'a Resources>)>,
    ) -> Result<(), Discrepancy> {
        let blank = |account: &Account| {
            let mut blank = Account::default();
            blank.keeps_runs = account.keeps_runs;
            blank
        };
        let mut accounts: BTreeMap<_, _> =
            self.accounts().map(|(id, it)| (id, blank(it))).collect();
        let mut each_account = |app: AppId, change: &dyn Fn(&mut Account)| {
            self.books[app].accounts.iter().for_each(|id| change(accounts.entry(*id).or_default()));
        };
        let mut own = BTreeMap::<AppId, (Resources, u32)>::new();
        for (app, charge) in charges {
            own.entry(app).or_default().0 += charge.amount;
            each_account(app, &|account| account.count(&charge, Sign::Add));
        }
        for (app, amount, incoming) in set_asides {
            own.entry(app).or_default().1 += 1;
            each_account(app, &|account| {
                account.set_aside += amount;
                incoming.into_iter().for_each(|incoming| account.incoming += incoming);
            });
        }
        let mut apps_in = BTreeMap::<Option<QueueId>, usize>::new();
        for (app, books) in self.books.iter() {
            let kept = (books.used.clone(), books.set_asides);
            agree(|| format!("the books of {app:?}"), kept, own.remove(&app).unwrap_or_default())?;
            *apps_in.entry(books.queue()).or_default() += 1;
            each_account(app, &|account| {
                account.applications += u64::from(books.is_open());
                account.services.1 += u64::from(books.is_open() && books.is_service);
            });
        }
        for (id, queue) in self.tree.iter() {
            let counted = apps_in.remove(&Some(id)).unwrap_or_default();
            agree(|| format!("the applications in {}", queue.spec.path), queue.apps, counted)?;
        }
        self.accounts().try_for_each(|(id, kept)| {
            let [kept_totals, counted] = [kept, &accounts[&id]].map(|it| {
                let amounts = [&it.used, &it.set_aside, &it.leaving, &it.incoming];
                (amounts, it.applications, &it.services, &it.finite)
            });
            agree(|| kept.name(), kept_totals, counted)
        })
    }

    fn each_account(&mut self, app: AppId, change: impl Fn(&mut Account)) {
        self.books[app].accounts.iter().for_each(|account| change(&mut self.ledger[*account]));
    }

    fn signal_freed(&mut self, app: AppId) {
        let limited = self.books[app].accounts.iter().filter(|id| self.ledger[**id].is_limited());
        self.signals.extend(limited.copied().map(Signal::Freed));
    }

    /// Makes a change that may open or close the application, and keeps the counts in step.
    fn update(&mut self, app: AppId, change: impl FnOnce(&mut Books)) {
        let books = &mut self.books[app];
        let was_open = books.is_open();
        change(books);
        let step = i64::from(books.is_open()) - i64::from(was_open);
        let service_step = step * i64::from(books.is_service);
        if step == 0 {
            return;
        }
        self.each_account(app, |account| {
            account.applications = account.applications.saturating_add_signed(step);
            account.services.1 = account.services.1.saturating_add_signed(service_step);
        });
        if was_open {
            self.signal_freed(app);
        } else if !self.books[app].has_started {
            self.signals.push(Signal::Opened(app));
        }
    }
}
