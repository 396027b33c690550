//! The engine on files, with no cluster.
