//! Tests against a real kube-apiserver. They are one binary so that they link once.

mod admission;
pub mod harness;
mod operations;
mod sandbox;
mod validate;
