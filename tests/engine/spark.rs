//! Inferred gangs, autoscalers and spot loss.
