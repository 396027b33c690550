use std::collections::BTreeMap;
use std::time::Duration;

use smol_str::format_smolstr;

use super::*;
use crate::model::{Outcome, Payer, Text};

const NOW: Time = Time(1_800_000_000_000);

fn app(namespace: &str, number: u64) -> Ended {
    let ended = NOW + Duration::from_secs(number);
    Ended {
        namespace: namespace.into(),
        id: format_smolstr!("job-{number}"),
        name: "job".into(),
        queue: "root.a".into(),
        outcome: Outcome::Succeeded,
        submitted: ended - Duration::from_secs(90),
        started: Some(ended - Duration::from_secs(60)),
        ended,
        resource_seconds: [("cpu".into(), 120.0)].into(),
        ..Ended::default()
    }
}

fn total(history: &History, namespace: Option<&str>, now: Time) -> usize {
    let filter =
        EndedFilter { namespace: namespace.map(Text::from), limit: Some(0), ..Default::default() };
    history.find(&filter, now).total
}

/// The journal is under `None`.
type Store = BTreeMap<Option<Part>, Vec<u8>>;

fn save_parts(history: &mut History, store: &mut Store, now: Time) {
    for part in history.tidy(now) {
        store.insert(Some(part), history.pack(part, now));
        history.saved(part, now);
    }
}

fn save(history: &mut History, store: &mut Store, now: Time) {
    save_parts(history, store, now);
    store.extend(history.pack_journal(now, true).map(|it| (None, it)));
}

fn load(store: &Store) -> History {
    let mut history = History::default();
    for (part, bytes) in store {
        match part {
            Some(part) => history.restore(*part, bytes).unwrap(),
            None => drop(history.restore_journal(bytes).unwrap()),
        }
    }
    history
}

fn used(from: Time, until: Time, users: usize) -> Used {
    let payer = |user| Payer {
        namespace: "a".into(),
        queue: "root.a".into(),
        user: format_smolstr!("u{user}"),
    };
    let seconds = until.since(from).as_secs_f64();
    let amounts = (0..users).map(|user| (payer(user), [("cpu".into(), seconds)].into())).collect();
    Used { from, until, amounts, has_departures: true }
}

fn cpu_hours(history: &History, by: UsageBy, now: Time) -> Vec<f64> {
    let rows = history.usage(by, Time::default(), None, now).usage;
    rows.iter().map(|row| (row.resource_hours["cpu"] * 1000.0).round() / 1000.0).collect()
}

#[test]
fn a_flood_costs_only_its_own_namespace_and_age_costs_all() {
    let mut history = History::default();
    (0..10).for_each(|number| history.add(&app("quiet", number)));
    (10..110_000).for_each(|number| history.add(&app("loud", number)));
    assert_eq!([None, Some("quiet")].map(|it| total(&history, it, NOW)), [100_000, 10]);
    assert!(history.latest("loud", "job-109999", None).is_some());
    assert!(history.latest("loud", "job-10009", None).is_none());

    history.tidy(NOW + Duration::from_hours(30 * 24) + Duration::from_secs(109_900));
    assert_eq!(total(&history, None, NOW), 100);
}

#[test]
fn what_is_both_in_a_part_and_in_an_older_journal_counts_once() {
    let (mut history, mut store) = (History::default(), Store::new());
    let midnight = usage::day_of(NOW) + Duration::from_hours(24);
    let (before, after) = (midnight - Duration::from_hours(1), midnight + Duration::from_hours(1));
    (0..100).for_each(|number| history.add(&app("a", number)));
    history.add_usage(&used(before - Duration::from_hours(2), before, 1));
    save(&mut history, &mut store, before);
    (100..5000).for_each(|number| history.add(&app("a", number)));
    history.add_usage(&used(before, after, 1));
    save_parts(&mut history, &mut store, after);

    let killed = load(&store);
    assert_eq!(total(&killed, None, after), 5000);
    assert_eq!(cpu_hours(&killed, UsageBy::Day, after), [3.0]);
    assert_eq!(killed.recorded().unwrap().until, after);
    save(&mut history, &mut store, after);
    assert_eq!(cpu_hours(&load(&store), UsageBy::Day, after), [3.0, 1.0]);
}

#[test]
fn names_that_do_not_compress_fit_their_parts_and_none_is_skipped() {
    let (mut history, mut store) = (History::default(), Store::new());
    let mut random = fastrand::Rng::with_seed(1);
    for number in 0..4000 {
        let noise: Text = (0..500).map(|_| random.alphanumeric()).collect();
        history.add(&Ended { cause: noise, ..app("a", number) });
    }
    (0..2).for_each(|_| save(&mut history, &mut store, NOW));
    assert!(store.values().all(|bytes| bytes.len() < 1 << 20));
    assert_eq!(total(&load(&store), None, NOW), 4000);
}

#[test]
fn with_too_many_users_the_totals_of_queues_stay_right() {
    let mut history = History::default();
    history.add_usage(&used(NOW, NOW + Duration::from_hours(1), 3000));
    assert_eq!(cpu_hours(&history, UsageBy::Queue, NOW), [3000.0]);
    assert_eq!(cpu_hours(&history, UsageBy::User, NOW)[..2], [2000.0, 1.0]);
}

#[test]
fn names_stay_text_in_a_spreadsheet_and_come_back_as_they_were() {
    for name in ["=1+1", "-x", "@a", "007", "1e5", "mar-1", "TRUE", "'a"] {
        assert_eq!(export::cell(name), format!("'{name}"));
        let csv = export::csv(&[Ended { id: name.into(), ..app("a", 0) }]);
        assert_eq!(export::read(&csv).unwrap().unwrap()[0].id, name);
    }
    assert_eq!(["march-report", "a,b", ""].map(export::cell), ["march-report", "a,b", ""]);
}

#[test]
fn a_bad_line_of_an_export_gets_its_number() {
    let line = export::json_line(&app("a", 0));
    let csv = export::csv(&[app("a", 0), app("a", 1)]).replace("2027-01-15T08:00:01Z", "15/01/27");
    for text in [format!("{line}\n\n{{\"ended\": 1}}"), format!("{line}\n{line}\n{{}}"), csv] {
        assert_eq!(export::read(&text).unwrap().unwrap_err().line, 3, "{text}");
    }
}
