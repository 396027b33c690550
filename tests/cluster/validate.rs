//! `muster validate`.
