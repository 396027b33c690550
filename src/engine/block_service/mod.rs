//! Looks after the nodes on which a Spark application has left blocks.

use super::framework::Plugin;

pub(super) fn plugins() -> Vec<Box<dyn Plugin>> {
    Vec::new()
}
