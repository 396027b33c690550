//! Counts that are kept up change by change must equal those taken afresh.

use std::collections::BTreeMap;

use serde_json::Value;

use super::random::Random;
use super::rig::{Rig, candidate, parse_pod};

#[test]
fn any_history_gives_the_verdicts_of_a_fresh_start() {
    for seed in 0..40 {
        let mut random = Random::new(seed, 7);
        let (probes, claims): (Vec<_>, Vec<_>) =
            (0..25).map(|at| random.probe(&format!("p{at}"))).unzip();
        let mut changes =
            [random.cluster(2), random.cluster(2), claims.into_iter().flatten().collect()].concat();
        random.rng.shuffle(&mut changes);

        let mut rig = Rig::with([]);
        let mut present: BTreeMap<String, &Value> = BTreeMap::new();
        for (step, object) in changes.iter().enumerate() {
            let key = format!("{} {}", object["kind"], object["metadata"]["name"]);
            let stays = random.rng.u8(..10) > 0;
            rig.set(object, stays);
            if stays {
                present.insert(key, object)
            } else {
                present.remove(&key)
            };
            // A plan that is undone must leave no trace either.
            let pods = [0, 1].map(|_| parse_pod(random.rng.choice(&probes).unwrap()));
            for seat in rig.framework.plan(&pods.each_ref().map(candidate)).into_iter().flatten() {
                rig.framework.vacate(seat);
            }
            if step % 30 == 29 || step + 1 == changes.len() {
                let mut fresh = Rig::with(present.values().copied());
                for probe in &probes {
                    assert_eq!(
                        rig.verdict(probe),
                        fresh.verdict(probe),
                        "seed {seed}, step {step}: {probe}"
                    );
                }
            }
        }
    }
}
