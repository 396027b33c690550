//! Views and explanations.
