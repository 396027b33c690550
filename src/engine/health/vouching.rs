//! A failure speaks against a node only once a like pod has done well on another.

use std::collections::VecDeque;
use std::sync::Arc;

use super::failure::Failure;
use super::pods::Likeness;
use super::recent::Recent;
use crate::engine::nodes::NodeId;
use crate::model::Time;

/// The most failures of like pods that wait for a voucher.
const MOST_WAITING: usize = 64;

/// The last two nodes on which like pods did well, so that one of them is always elsewhere.
type GoodNews = [Option<(NodeId, Time)>; 2];

#[derive(Default)]
struct Doubts {
    waiting: VecDeque<Doubt>,
    /// Where the first failure since the last good news was, and whether others were elsewhere.
    failing: Option<(NodeId, bool)>,
    /// One of them ran well and then failed, so running well proves nothing for these pods.
    needs_success: bool,
}

/// A failure that needs a voucher.
pub struct Doubt {
    pub failure: Arc<Failure>,
    /// Like pods failed on other nodes too, with no good news between.
    pub scattered: bool,
}

#[derive(Default)]
pub struct Vouching {
    good_news: Recent<Likeness, GoodNews>,
    doubts: Recent<Likeness, Doubts>,
}

impl Vouching {
    /// Whether earlier good news vouches for the failure. If not, it waits for some.
    /// With no `trusted_since`, nothing earlier is trusted.
    pub fn submit(&mut self, failure: &Arc<Failure>, trusted_since: Option<Time>) -> bool {
        let likeness = failure.pod.likeness;
        let doubts = self.doubts.renew(likeness);
        if failure.late && !doubts.needs_success {
            doubts.needs_success = true;
            self.good_news.remove(&likeness);
        }
        // Pods that now fail on several nodes may have gone bad since they last did well.
        let (first, scattered) = doubts.failing.get_or_insert((failure.node, false));
        *scattered |= *first != failure.node;
        let mut good_news = self.good_news.get(&likeness).into_iter().flatten().flatten();
        let vouched = !*scattered
            && trusted_since.is_some_and(|since| {
                good_news.any(|(node, at)| *node != failure.node && *at >= since)
            });
        if !vouched {
            if doubts.waiting.len() == MOST_WAITING {
                doubts.waiting.pop_front();
            }
            doubts.waiting.push_back(Doubt { failure: failure.clone(), scattered: false });
        }
        vouched
    }

    /// A pod has `succeeded`, or has only run well so far. Returns what it vouches for.
    pub fn vouch(
        &mut self,
        likeness: Likeness,
        node: NodeId,
        succeeded: bool,
        now: Time,
    ) -> Vec<Doubt> {
        let mut vouched = Vec::new();
        if let Some(doubts) = self.doubts.get_mut(&likeness) {
            if doubts.needs_success && !succeeded {
                return vouched;
            }
            if let Some((_, true)) = doubts.failing.take() {
                doubts.waiting.iter_mut().for_each(|doubt| doubt.scattered = true);
            }
            let (here, elsewhere): (Vec<_>, _) =
                doubts.waiting.drain(..).partition(|doubt| doubt.failure.node == node);
            (doubts.waiting, vouched) = (here.into(), elsewhere);
            if doubts.waiting.is_empty() && !doubts.needs_success {
                self.doubts.remove(&likeness);
            }
        }
        let [latest, before] = self.good_news.renew(likeness);
        if let Some(other) = latest.replace((node, now)).filter(|(other, _)| *other != node) {
            *before = Some(other);
        }
        vouched
    }
}
