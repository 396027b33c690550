//! Nodes that keep failing pods.
