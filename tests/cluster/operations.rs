//! The scheduler as a service: install, probes, restart and failover.
