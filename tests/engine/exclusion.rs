//! Bad nodes, in virtual time.

mod ladder;
mod lifetime;
mod outcomes;
mod simulations;
mod site;
mod tasks;
