//! What the API, the commands, the metrics and `simulate` see of the engine.
//!
//! A view is plain data, made between two of the engine's steps. None costs more than one pass over
//! the applications, the nodes or the pods, and only the rows that were asked for are built.

mod amounts;
mod applications;
mod causes;
mod details;
mod explain;
mod limits;
mod nodes;
mod queues;
mod standing;

pub use amounts::{Amounts, counted, span};
pub use applications::{AppFilter, AppPage, AppRow, GangRow};
pub use details::{AppDetail, GroupRow, Moment, PodRow};
pub use explain::{Explanation, Fact, Place, Target, Unknown};
pub use nodes::{NodeDetail, NodeRow, NodeState, SeatKind, SeatRow};
pub use queues::{Activity, LimitRow, Overview, QueueRow};
pub use standing::AppState;
