//! The only code that schedules through Kubernetes: watches, writes and the lease.
