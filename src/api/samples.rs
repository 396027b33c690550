//! The last hour of usage, for the dashboard's charts. It is kept in memory and starts empty.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tokio::sync::Mutex;

use super::reader::Reader;
use crate::engine::views::{Amounts, Overview, QueueRow};
use crate::model::{Resource, Text, Time};

const INTERVAL: Duration = Duration::from_secs(10);
const SAMPLES: usize = 360;
/// Declared queues come first, then those nearest the root.
const MOST_QUEUES: usize = 200;

#[derive(Clone, Default)]
pub struct Samples(Arc<Mutex<HashMap<Text, VecDeque<Sample>>>>);

#[derive(Clone, Copy, Serialize)]
pub struct Sample {
    pub at: Time,
    used: Load,
    pending: Load,
    /// Applications.
    pub running: u32,
    pub waiting: u32,
    /// Those that have a node.
    pub pods: u32,
}

#[derive(Clone, Copy, Serialize)]
struct Load {
    cpu: f32,
    memory: f32,
    /// Of every vendor.
    gpu: f32,
}

impl From<&Amounts> for Load {
    fn from(amounts: &Amounts) -> Self {
        let gpus = amounts.iter().filter(|(resource, _)| resource.name().ends_with("/gpu"));
        Self {
            cpu: amounts.of(&Resource::Cpu) as f32,
            memory: amounts.of(&Resource::Memory) as f32,
            gpu: gpus.fold(0.0, |sum, (_, amount)| sum + amount as f32),
        }
    }
}

impl Samples {
    /// Samples in the background, whenever this replica leads.
    pub fn record(reader: Reader) -> Self {
        let samples = Self::default();
        let writer = samples.clone();
        tokio::spawn(async move {
            loop {
                let overview = reader.list(|engine, now| engine.overview(now)).await;
                if let Ok(overview) = &overview {
                    writer.add(overview).await;
                }
                tokio::time::sleep(if overview.is_ok() { INTERVAL } else { INTERVAL / 10 }).await;
            }
        });
        samples
    }

    /// Oldest first.
    pub async fn of(&self, queue: &str) -> Vec<Sample> {
        self.0.lock().await.get(queue).into_iter().flatten().copied().collect()
    }

    async fn add(&self, overview: &Overview) {
        let mut series = self.0.lock().await;
        let mut earlier = std::mem::take(&mut *series);
        for queue in foremost(&overview.queues, MOST_QUEUES) {
            let mut samples = earlier.remove(&queue.path).unwrap_or_default();
            samples.drain(..samples.len().saturating_sub(SAMPLES - 1));
            samples.push_back(Sample {
                at: overview.now,
                used: (&queue.used).into(),
                pending: (&queue.activity.pending).into(),
                running: queue.activity.count(|state| !state.is_waiting()) as u32,
                waiting: queue.activity.waiting_applications as u32,
                pods: queue.activity.placed_pods as u32,
            });
            series.insert(queue.path.clone(), samples);
        }
    }
}

/// Tenants can make dynamic queues, so whatever is kept for each queue needs a bound.
pub fn foremost(queues: &[QueueRow], most: usize) -> impl Iterator<Item = &QueueRow> {
    let mut queues: Vec<_> = queues.iter().collect();
    queues.sort_by_cached_key(|queue| (!queue.declared, queue.path.matches('.').count()));
    queues.into_iter().take(most)
}
