//! Who may pass whom, and that nobody starves.

mod conditions;
mod holds;
mod stepping_aside;
mod turns;

use crate::world::*;

fn one_queue(fields: &str) -> World {
    let mut world = World::new(&queues(&format!("{{name: default, {fields}}}")));
    world.add_node(node("big").cpu("64"));
    world
}
