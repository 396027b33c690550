//! Finds the nodes that keep failing pods, and keeps pods off them.

use super::framework::Plugin;

pub(super) fn plugins() -> Vec<Box<dyn Plugin>> {
    Vec::new()
}
