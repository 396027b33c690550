use std::time::Duration;

use super::{Arrival, Line, Need, Progress};
use crate::engine::estimates::Length;
use crate::engine::ids::{AppId, EntryId};
use crate::engine::placement::Placement;
use crate::engine::placement::testing::{cpus, request, with_nodes};
use crate::engine::quota::Quotas;
use crate::engine::quota::testing::{charge, open, with_queues};
use crate::model::Time;

/// An empty line, and three applications in a queue of at most 4 CPUs.
fn line(fifo: &str) -> (Line, Quotas, Placement, [AppId; 3]) {
    let limits =
        format!("resources: {{max: {{vcore: 4}}}}, properties: {{muster.dev/fifo: {fifo}}}");
    let mut quotas = with_queues(&format!("{{name: a, {limits}}}"));
    let apps = open(&mut quotas, ["root.a"; 3]);
    (Line::default(), quotas, with_nodes(&[8]), apps)
}

fn arrival(app: AppId, age: u64) -> Arrival {
    let (since, priority, share, is_absent, is_replacement) = Default::default();
    Arrival {
        app,
        age: (since, age),
        since,
        priority,
        share,
        is_absent,
        is_replacement,
        promotion: None,
    }
}

fn need(size: i128) -> Need {
    let (is_open, unschedulable_since, scale_up) = Default::default();
    let (request, demand, progress, length) =
        (request(&[size]), cpus(size), Progress::None, Length::default());
    let had_stepped_aside = false;
    Need {
        request,
        demand,
        is_open,
        progress,
        length,
        unschedulable_since,
        had_stepped_aside,
        scale_up,
    }
}

fn served(line: &mut Line, quotas: &Quotas, placement: &mut Placement) -> Vec<EntryId> {
    assert!(line.begin_pass());
    std::iter::from_fn(|| line.next(quotas, placement)).collect()
}

#[test]
fn higher_priorities_are_served_first_then_replacements_then_the_oldest() {
    let (mut line, quotas, mut placement, [app, ..]) = line("backfill");
    let [young, old, urgent, replacement] = [
        arrival(app, 2),
        arrival(app, 1),
        Arrival { priority: 1, ..arrival(app, 3) },
        Arrival { is_replacement: true, ..arrival(app, 4) },
    ]
    .map(|arrival| line.join(arrival, &quotas));
    assert_eq!(served(&mut line, &quotas, &mut placement), [urgent, replacement, old, young]);
}

#[test]
fn the_first_in_line_keeps_free_quota_unless_the_leaf_is_best_effort() {
    for (fifo, is_kept) in [("strict", true), ("backfill", true), ("best-effort", false)] {
        let (mut line, mut quotas, mut placement, [running, large, small]) = line(fifo);
        charge(&mut quotas, running, 0, 2);
        let [first, later] =
            [(large, 1), (small, 2)].map(|(app, age)| line.join(arrival(app, age), &quotas));
        served(&mut line, &quotas, &mut placement);
        let shortage = line.secure_quota(first, &need(4), &mut quotas, &mut placement).unwrap_err();
        line.wait_for_quota(first, &need(4), shortage, &mut quotas, &mut placement);
        let grant = line.secure_quota(later, &need(1), &mut quotas, &mut placement);
        assert_eq!(grant.err().and_then(|it| it.behind), is_kept.then_some(first), "{fifo}");
        line.leave(first, &mut quotas, &mut placement);
        assert!(line.secure_quota(later, &need(1), &mut quotas, &mut placement).is_ok());
        line.audit(&quotas).unwrap();
    }
}

#[test]
fn a_paused_entry_is_left_alone_until_its_pause_is_over() {
    let (mut line, mut quotas, mut placement, [app, ..]) = line("backfill");
    let entry = line.join(arrival(app, 1), &quotas);
    line.pause(entry, Duration::from_secs(1));
    line.make_due(entry);
    assert_eq!(line.next_deadline(), Some(Time(1000)));
    line.set_time(Time(1000));
    line.pass_deadlines(&mut quotas, &mut placement);
    assert_eq!(served(&mut line, &quotas, &mut placement), [entry]);
    line.leave(entry, &mut quotas, &mut placement);
    assert!(line.is_at_rest());
}
