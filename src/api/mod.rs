//! REST, metrics and the dashboard.
