//! The webhook, its certificates and the admission policy.
