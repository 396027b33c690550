//! Placement rules and the planning of gangs under them.

mod counts;
mod disks;
mod gangs;
mod objects;
mod random;
mod rig;
mod rules;
mod volumes;
