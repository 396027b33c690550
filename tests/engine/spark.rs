//! Spark applications.

mod blocks;
mod examples;
mod sizes;
