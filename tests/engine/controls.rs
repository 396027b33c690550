//! Pausing, moving and promoting, and what a tenant is told.

use std::sync::Arc;

use muster::engine::Object;
use muster::engine::views::{AppFilter, Denial, Target};
use muster::model::{Asker, Command, Controls, Sight, User};
use serde_json::json;

use crate::world::*;

const QUEUES: &str =
    "{name: a, adminacl: ann, resources: {max: {vcore: 4}}}, {name: b, adminacl: 'ann,bob'}";

fn asker(name: &str, sight: Sight) -> Option<Arc<Asker>> {
    let user = User { name: name.into(), groups: Vec::new() };
    Some(Asker { user, sight, is_administrator: false }.into())
}

struct Steered {
    world: World,
    controls: Controls,
}

impl Steered {
    /// Queue `a` is full for 10 minutes.
    fn new() -> Self {
        let mut world = World::with_queues(QUEUES, 2);
        world.create(in_a("running"));
        world.settle();
        Self { world, controls: Controls::default() }
    }

    fn order(&mut self, by: &str, command: serde_json::Value) -> Result<(), Denial> {
        let (command, now): (Command, _) =
            (serde_json::from_value(command).unwrap(), self.world.now);
        let edit = self
            .world
            .engine
            .asked_by(asker(by, Sight::Nowhere), |it| it.plan_command(now, &command))?;
        edit.remove.iter().for_each(|key| drop(self.controls.by_key.remove(key)));
        self.controls.by_key.insert(now.0.to_string().into(), edit.add);
        self.world.set("controls", Object::Controls(self.controls.clone()));
        self.world.settle();
        Ok(())
    }
}

fn in_a(name: &str) -> PodBuilder {
    pod(name).cpu("4").queue("root.a").run_for("10m")
}

#[test]
fn a_paused_queue_starts_nothing_and_what_waits_keeps_its_place() {
    let mut steered = Steered::new();
    steered.world.create_all([in_a("older"), in_a("younger")]);
    assert_eq!(
        steered.order("bob", json!({"verb": "pause", "queue": "A"})),
        Err(Denial::NotAdmin("root.a".into()))
    );
    steered.order("ann", json!({"verb": "pause", "queue": "A"})).unwrap();
    steered.world.restart();
    steered.world.run_for("1h");
    assert!(steered.world.waits("older", WaitReason::Queued).contains("root.a is paused"));
    steered.order("ann", json!({"verb": "resume", "queue": "a"})).unwrap();
    steered.world.assert_running("older", 1);
    assert_eq!(steered.world.events("QueueResumed"), ["queue root.a was resumed by ann"]);
}

#[test]
fn the_property_pauses_the_queues_below_and_spares_a_started_gangs_members() {
    let parent = |paused| {
        queues(&format!(
            "{{name: p, properties: {{muster.dev/paused: '{paused}'}}, queues: [{{name: a}}]}}"
        ))
    };
    let mut world = World::new(&parent(false));
    world.add_nodes(node("n"), 2);
    world.create(first_of("gang", 2).queue("root.p.a"));
    world.settle();
    world.configure(&parent(true));
    world.create_all([
        first_of("gang", 2).renamed("gang-1").queue("root.p.a"),
        pod("new").queue("root.p.a"),
    ]);
    world.settle();
    world.assert_running("gang", 2);
    assert!(world.waits("new", WaitReason::Queued).contains("root.p is paused"));
}

#[test]
fn a_promoted_application_passes_higher_priorities_across_a_restart() {
    let mut steered = Steered::new();
    steered.world.create_all([with_priority(in_a("urgent"), 10), in_a("older"), in_a("last")]);
    steered.world.settle();
    let promote = json!({"verb": "promote", "namespace": "default", "name": "last"});
    assert_eq!(steered.order("bob", promote.clone()), Err(Denial::OutOfSight));
    steered.order("ann", promote).unwrap();
    steered.world.restart();
    for next in ["last", "urgent", "older"] {
        steered.world.run_for("10m");
        steered.world.assert_running(next, 1);
    }
}

#[test]
fn a_move_needs_both_queues_and_does_not_bind_a_later_application_of_that_id() {
    let mut steered = Steered::new();
    steered.world.create(in_a("waiting").app("again"));
    steered.world.settle();
    let move_to = |name: &str, queue: &str| json!({"verb": "move", "namespace": "default", "name": name, "queue": queue});
    assert_eq!(steered.order("bob", move_to("again", "b")), Err(Denial::OutOfSight));
    assert_eq!(steered.order("ann", move_to("again", "c")), Err(Denial::NotAdmin("root.c".into())));
    assert!(matches!(steered.order("ann", move_to("running", "b")), Err(Denial::HasStarted(_))));
    steered.order("ann", move_to("again", "b")).unwrap();
    let world = &mut steered.world;
    world.assert_running("waiting", 1);
    world.run_for("11m");
    world.create(in_a("later").app("again"));
    world.settle();
    assert_eq!(
        world.pod("later").pod.membership.as_ref().unwrap().record.as_ref().unwrap().queue,
        "root.a"
    );
}

#[test]
fn a_tenant_is_told_no_name_from_another_namespace() {
    let limits = "limits: [{limit: each, users: ['*'], maxresources: {vcore: 12}}]";
    let mut world = World::with_queues(
        &format!("{{name: a, resources: {{max: {{vcore: 8}}}}, {limits}}}, {{name: b}}"),
        3,
    );
    let theirs = |name: &str, queue| {
        let user = r#"{"user": "secret-user"}"#;
        pod(name)
            .namespace("secret")
            .cpu("4")
            .queue(queue)
            .annotation(keys::USER_INFO, user)
            .annotation(keys::MAX_RUNTIME, "1h")
    };
    world.create_all([
        theirs("secret-1", "root.a"),
        theirs("secret-2", "root.a"),
        theirs("secret-3", "root.secret"),
    ]);
    world.create(theirs("secret-4", "root.b").cpu("3"));
    world.settle();
    world.create_all([theirs("secret-5", "root.a"), theirs("secret-6", "root.b")]);
    world.settle();
    world
        .create_all([pod("quota").cpu("4").queue("root.a"), pod("nodes").cpu("1").queue("root.b")]);
    world.settle();

    let now = world.now;
    let mut all_answers = |asker| {
        world.engine.asked_by(asker, |engine| {
            let explained = ["quota", "nodes", "secret-1"].map(|name| {
                engine
                    .explain(now, "default", &Target::Any(name.into()))
                    .map_err(|it| it.to_string().replace(name, ""))
            });
            let lists = (engine.overview(now), engine.applications(now, &AppFilter::default()));
            json!([explained, lists, engine.node_details(), engine.queue_users(now, "root")])
                .to_string()
        })
    };
    let told = all_answers(asker("tom", Sight::Namespace("default".into())));
    assert!(
        !told.contains("secret") && told.contains("2 applications of other namespaces"),
        "{told}"
    );
    let all = all_answers(None);
    for name in [
        "behind secret/secret-5",
        "reserved for secret/secret-6",
        "there is one in secret",
        "user secret-user",
    ] {
        assert!(all.contains(name), "{name} is not in {all}");
    }
}

#[test]
fn a_queue_cannot_be_resumed_out_of_its_parents_pause() {
    let mut steered = Steered::new();
    steered.world.configure(&queues("{name: a, adminacl: ann, queues: [{name: inner}]}"));
    steered.order("ann", json!({"verb": "pause", "queue": "a"})).unwrap();
    let outcome = steered.order("ann", json!({"verb": "resume", "queue": "a.inner"}));
    assert_eq!(outcome, Err(Denial::PausedAbove("root.a".into())));
}
