//! The chart, the webhook and the admission policies.

mod install;
