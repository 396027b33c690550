//! The demo's narration. Every line about a pod comes from the API server's watch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use kube::api::ListParams;
use kube::{Api, Client};

use crate::model::keys;
use crate::sandbox::{Entry, Error, Journal, Result, SeenPod, Step, wait_for};

/// Long enough for the scheduler to do what it should not.
const PAUSE: Duration = Duration::from_secs(1);

pub fn named(name: &str) -> impl Fn(&SeenPod) -> bool {
    move |pod| pod.name() == name
}

pub fn is_executor_of(application: &str) -> impl Fn(&SeenPod) -> bool {
    move |pod| {
        pod.label(keys::SPARK_ROLE) == Some("executor")
            && pod.label(keys::SPARK_APP_ID) == Some(application)
    }
}

pub struct Stage {
    pub client: Client,
    pub journal: Journal,
    /// How many of the journal's entries have been narrated.
    told: usize,
    scenes: usize,
    began: Instant,
}

impl Stage {
    pub async fn new(client: Client) -> Self {
        let journal = Journal::start(client.clone()).await;
        Self { client, journal, told: 0, scenes: 0, began: Instant::now() }
    }

    pub fn scene(&mut self, title: &str, setting: &str) {
        self.narrate();
        self.scenes += 1;
        println!("\n{}. {title}\n", self.scenes);
        setting.lines().for_each(|line| println!("   {line}"));
        println!();
    }

    pub fn say(&mut self, line: &str) {
        self.narrate();
        println!("\n   {line}\n");
    }

    pub fn check(&mut self, claim: &str, holds: bool) -> Result<()> {
        self.narrate();
        if !holds {
            return Err(Error::Unexpected(format!("the demo expected that {claim}")));
        }
        println!("   ✓ {claim}");
        Ok(())
    }

    /// Narrates until `count` of the wanted pods have taken `step`, and returns them.
    pub async fn until(
        &mut self,
        count: usize,
        step: Step,
        wanted: impl Fn(&SeenPod) -> bool,
    ) -> Result<Vec<(usize, Arc<SeenPod>)>> {
        wait_for(&format!("{count} pods to be {step:?}"), async || {
            let found = self.journal.pods(step, &wanted);
            self.narrate();
            if found.len() < count { Err(format!("{} are", found.len())) } else { Ok(found) }
        })
        .await
    }

    /// Waits until the pod says why it waits, for the `expected` reason if there is one.
    pub async fn until_waiting(&mut self, name: &str, expected: Option<&str>) -> Result<()> {
        let pods = Api::<SeenPod>::default_namespaced(self.client.clone());
        let why = wait_for(&format!("{name} to say why it waits"), async || {
            match pods.get(name).await.map_err(|error| error.to_string())?.waiting() {
                Some((reason, message)) if expected.is_none_or(|it| it == reason) => {
                    Ok(format!("waits ({reason}): {message}"))
                }
                other => Err(format!("it says {other:?}")),
            }
        })
        .await?;
        self.narrate();
        self.line(Instant::now(), name, &why);
        Ok(())
    }

    pub async fn pods_after_a_pause(&self) -> Result<Vec<SeenPod>> {
        tokio::time::sleep(PAUSE).await;
        Ok(Api::all(self.client.clone()).list(&ListParams::default()).await?.items)
    }

    fn narrate(&mut self) {
        for Entry { at, step, pod } in self.journal.entries(self.told) {
            self.told += 1;
            let (node, code) = (pod.node().unwrap_or_default(), pod.exit_code().unwrap_or(0));
            let is_executor = pod.label(keys::SPARK_ROLE) == Some("executor");
            let (who, what) = match (pod.is_placeholder(), step) {
                (true, Step::Bound) => ("(placeholder)", format!("keeps room on {node}")),
                (true, Step::Gone) if !node.is_empty() => {
                    ("(placeholder)", format!("gives up its room on {node}"))
                }
                (false, Step::Created) if !is_executor => (pod.name(), "is submitted".into()),
                (false, Step::Bound) => (pod.name(), format!("is bound to {node}")),
                (false, Step::Succeeded) if !is_executor => (pod.name(), "succeeds".into()),
                (false, Step::Exited) if code != 0 => {
                    (pod.name(), format!("fails on {node} with exit code {code}"))
                }
                _ => continue,
            };
            self.line(at, who, &what);
        }
    }

    fn line(&self, at: Instant, who: &str, what: &str) {
        println!("   {:5.2}s  {who:19} {what}", at.duration_since(self.began).as_secs_f64());
    }
}
