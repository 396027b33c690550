//! What the API, the commands, the metrics and `simulate` see of the engine.
//!
//! A view is plain data, made between two of the engine's steps. None costs more than one pass over
//! the applications, the nodes or the pods, and only the rows that were asked for are built.

mod amounts;
mod applications;
mod causes;
mod commands;
mod details;
mod ended;
mod expected_start;
mod explain;
mod limits;
mod nodes;
mod preemption;
mod queues;
mod sight;
mod standing;
mod users;

pub use super::wording::{counted, hours, listed, span};
pub use amounts::Amounts;
pub use applications::{AppFilter, AppPage, AppRow, GangRow};
pub use commands::Denial;
pub use details::{AppDetail, GroupRow, Moment, PodRow};
pub use expected_start::ExpectedStart;
pub(super) use explain::Waiting;
pub use explain::{Explanation, Fact, Place, Target, Unknown};
pub use nodes::{NodeDetail, NodeRow, NodeState, SeatKind, SeatRow};
pub use queues::{Activity, LimitRow, Overview, QueueRow};
pub use standing::AppState;
pub use users::{QueueUsers, UserRow};

use super::applications::{Applications, Scene};
use super::line::Line;
use super::placement::Placement;
use super::quota::Quotas;
use crate::model::{Asker, Time};

/// Every layer, to read.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub now: Time,
    pub placement: &'a Placement,
    pub quotas: &'a Quotas,
    pub line: &'a Line,
    pub applications: &'a Applications,
    /// `None` for someone who may see everything.
    pub asker: Option<&'a Asker>,
}

impl<'a> View<'a> {
    fn scene(self) -> Scene<'a> {
        Scene { placement: self.placement, quotas: self.quotas, line: self.line }
    }
}
