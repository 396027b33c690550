//! `muster sandbox` and its demo.
