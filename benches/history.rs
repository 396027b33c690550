//! A million applications through the history: its memory, its store and its searches.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use muster::history::{EndedFilter, History, UsageBy};
use muster::model::{Ended, Outcome, Payer, Time, Used, WaitedFor};
use smol_str::format_smolstr;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const APPLICATIONS: u64 = 1_000_000;
/// So they take 20 days.
const BETWEEN: Duration = Duration::from_millis(1728);

/// A Spark application of one of 300 users, on a cluster of 2,000 nodes.
fn application(now: Time, random: &mut fastrand::Rng) -> Ended {
    let (user, job, executors) = (random.u32(..300), random.u32(..20), random.u32(..12));
    let (waited, ran) = (random.u64(..600), random.u64(30_000..3_600_000));
    let started = now - Duration::from_millis(ran);
    let pod_seconds = (ran * u64::from(executors + 1)) as f64 / 1000.0;
    let node = |number: u32| {
        format_smolstr!("ip-10-0-{}-{}.eu-west-1.compute.internal", number / 250, number % 250)
    };
    let name = format_smolstr!("report-{user}-{job}");
    Ended {
        namespace: format_smolstr!("team-{}", user % 40),
        id: format_smolstr!("spark-{:032x}", random.u128(..)),
        pod: format_smolstr!("{name}-{:016x}-driver", random.u64(..)),
        user: format_smolstr!("user-{user}@example.com"),
        queue: format_smolstr!("root.team-{}", user % 40),
        job: name.clone(),
        name,
        outcome: Outcome::Succeeded,
        submitted: Time(started.0 / 1000 * 1000) - Duration::from_secs(waited),
        started: Some(started),
        ended: now,
        wait_seconds: [(WaitedFor::Quota, waited as f64)].into(),
        pods: executors + 1,
        nodes: (0..=executors).take(Ended::MOST_NODES).map(|_| node(random.u32(..2000))).collect(),
        node_count: executors + 1,
        resource_seconds: [("cpu", 4.0), ("memory", 17e9), ("pods", 1.0)]
            .map(|(resource, each)| (resource.into(), each * pod_seconds))
            .into(),
        ..Ended::default()
    }
}

fn resident_mib() -> f64 {
    let pages = std::fs::read_to_string("/proc/self/statm").expect("it runs on Linux");
    let pages: f64 =
        pages.split(' ').nth(1).and_then(|it| it.parse().ok()).expect("statm has numbers");
    pages * rustix::param::page_size() as f64 / f64::from(1 << 20)
}

fn timed<T>(what: &str, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = work();
    println!("{what}: {:.1} ms", start.elapsed().as_secs_f64() * 1000.0);
    result
}

fn main() {
    let (mut history, mut random) = (History::default(), fastrand::Rng::with_seed(1));
    let (mut now, mut sizes, mut amounts) = (Time(1_800_000_000_000), BTreeMap::new(), Vec::new());
    let before = resident_mib();
    for number in 1..=APPLICATIONS {
        now = now + BETWEEN;
        let app = application(now, &mut random);
        history.add(&app);
        let Ended { namespace, queue, user, resource_seconds, .. } = app;
        amounts.push((Payer { namespace, queue, user }, resource_seconds));
        if number % 5000 == 0 {
            let (from, amounts) = (now - BETWEEN * 5000, std::mem::take(&mut amounts));
            history.add_usage(&Used { from, until: now, amounts, has_departures: true });
            for part in history.tidy(now) {
                sizes.insert(Some(part), history.pack(part, now).len());
                history.saved(part, now);
            }
            sizes.extend(history.pack_journal(now, true).map(|it| (None, it.len())));
        }
    }
    println!("memory: {:.1} MiB more", resident_mib() - before);
    println!(
        "store: {:.1} MiB in {} objects",
        sizes.values().sum::<usize>() as f64 / f64::from(1 << 20),
        sizes.len()
    );
    for search in ["", "report-7-3", "TEAM-3/spark-1f", "no such thing"] {
        let filter =
            EndedFilter { search: Some(search.into()), limit: Some(50), ..Default::default() };
        let found = timed(&format!("search for {search:?}"), || history.find(&filter, now));
        println!("  {} found", found.total);
    }
    timed("usage by user", || history.usage(UsageBy::User, Time::default(), None, now));
}
