//! All scheduling state and decisions, with no I/O, clock or locks.
