//! Placement rules and volumes.
