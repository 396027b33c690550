//! Read-only views of the engine, for people.
