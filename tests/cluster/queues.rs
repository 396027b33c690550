//! Quota, turns and preemption.
