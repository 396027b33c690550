//! What every test needs to start and question a cluster.
