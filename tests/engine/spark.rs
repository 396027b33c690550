//! Spark applications.

mod sizes;
