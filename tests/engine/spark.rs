//! Spark applications.

mod blocks;
mod sizes;
