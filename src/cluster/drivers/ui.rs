//! Asking a driver's own REST API. The driver is a tenant's program, so nothing that it says is
//! followed, and each answer has a limit.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashMap;
use http::{Request, StatusCode, header};
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::net::TcpStream;

use super::pace::Pace;
use crate::model::{Pod, Text};
use crate::spark::{ExecutorSummary, FailedTask, TaskCounts};

const ANSWER_WITHIN: Duration = Duration::from_secs(3);
pub const LARGEST_ANSWER: usize = 4 << 20;
/// A larger answer is parsed on another thread than the scheduler's.
const LARGEST_PARSED_HERE: usize = 32 << 10;
const STAGES_PER_READING: usize = 4;
const TASKS_PER_STAGE: usize = 100;
const LONGEST_ID: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Blindness {
    #[error("settings.yaml turns that off")]
    TurnedOff,
    #[error("it has no container port called spark-ui")]
    NoPort,
    #[error("its address is its node's, or no pod's")]
    NotItsOwn,
    #[error("its UI is off, or cannot be reached from the scheduler")]
    Unreachable,
    #[error("its UI did not answer within {} seconds", ANSWER_WITHIN.as_secs())]
    Silent,
    #[error("its UI answered {0}")]
    Status(StatusCode),
    #[error("its UI's answer was cut off, or larger than {} MiB", LARGEST_ANSWER >> 20)]
    TooLarge,
    #[error("its UI does not answer as Spark's does")]
    Stranger,
}

#[derive(Deserialize)]
struct Application {
    id: Text,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stage {
    stage_id: u32,
    attempt_id: u32,
    num_failed_tasks: usize,
}

pub struct Ui {
    address: SocketAddr,
    id: Option<Text>,
    /// How many failures have been read: in all, and of each attempt at a stage.
    failures: u64,
    of_stage: HashMap<(u32, u32), usize>,
    /// What it has sent since this was last taken.
    pub bytes: usize,
}

impl Ui {
    /// A tenant chooses the port, so the address must be the pod's alone. Loopback is one only where
    /// the whole cluster is on this machine.
    pub fn of(pod: &Pod, is_local_cluster: bool) -> Result<Self, Blindness> {
        let is_pods = |ip: &IpAddr| {
            let is_link_local = match ip {
                IpAddr::V4(ip) => ip.is_link_local() || ip.is_broadcast(),
                IpAddr::V6(ip) => ip.is_unicast_link_local(),
            };
            !(is_link_local || ip.is_unspecified() || ip.is_multicast())
                && (is_local_cluster || !ip.is_loopback())
        };
        let own = pod
            .membership
            .as_ref()
            .and_then(|it| it.driver.as_ref())
            .filter(|it| !it.is_on_host_network);
        let ip = pod.status.address.as_deref().map(IpAddr::to_canonical).filter(is_pods);
        let (own, ip) = own.zip(ip).ok_or(Blindness::NotItsOwn)?;
        let address = (ip, own.ui_port.ok_or(Blindness::NoPort)?).into();
        Ok(Self { address, id: None, failures: 0, of_stage: HashMap::default(), bytes: 0 })
    }

    /// One request, unless more tasks have failed.
    pub async fn read(&mut self, counts: &mut TaskCounts, pace: &Pace) -> Result<(), Blindness> {
        let id = match self.id.take() {
            Some(id) => id,
            None => self.find_id(pace).await?,
        };
        let executors: Vec<ExecutorSummary> =
            self.get(&format!("/{id}/allexecutors"), pace).await?;
        let failures = executors.iter().fold(0, |sum, it| it.failed_tasks.saturating_add(sum));
        if failures != self.failures && self.read_failures(&id, counts, pace).await? {
            self.failures = failures;
        }
        counts.add_summaries(&executors);
        self.id = Some(id);
        Ok(())
    }

    async fn find_id(&mut self, pace: &Pace) -> Result<Text, Blindness> {
        let first = self.get::<Vec<Application>>("", pace).await?.into_iter().next();
        let is_plain =
            |id: &Text| id.chars().all(|it| it.is_ascii_alphanumeric() || "-_".contains(it));
        first
            .map(|it| it.id)
            .filter(|id| id.len() <= LONGEST_ID && is_plain(id))
            .ok_or(Blindness::Stranger)
    }

    /// True if no stage is left for the next reading.
    async fn read_failures(
        &mut self,
        id: &str,
        counts: &mut TaskCounts,
        pace: &Pace,
    ) -> Result<bool, Blindness> {
        let mut stages: Vec<Stage> = match self.get(&format!("/{id}/stages"), pace).await {
            Err(Blindness::TooLarge | Blindness::Silent) => {
                self.get(&format!("/{id}/stages?status=active&status=failed"), pace).await?
            }
            all => all?,
        };
        stages.retain(|it| it.num_failed_tasks > 0);
        stages.sort_unstable_by_key(|it| std::cmp::Reverse((it.stage_id, it.attempt_id)));
        stages.truncate(STAGES_PER_READING * 4);
        let oldest = stages.last().map_or(u32::MAX, |it| it.stage_id);
        self.of_stage.retain(|(stage, _), _| *stage >= oldest);
        stages.retain(|it| {
            self.of_stage.get(&(it.stage_id, it.attempt_id)) != Some(&it.num_failed_tasks)
        });
        for Stage { stage_id, attempt_id, num_failed_tasks } in
            stages.iter().take(STAGES_PER_READING)
        {
            let skipped = num_failed_tasks.saturating_sub(TASKS_PER_STAGE);
            let query = format!("status=failed&offset={skipped}&length={TASKS_PER_STAGE}");
            let path = format!("/{id}/stages/{stage_id}/{attempt_id}/taskList?{query}");
            counts.add_failures(*stage_id, &self.get::<Vec<FailedTask>>(&path, pace).await?);
            if self.of_stage.len() < STAGES_PER_READING * 16 {
                self.of_stage.insert((*stage_id, *attempt_id), *num_failed_tasks);
            }
        }
        Ok(stages.len() <= STAGES_PER_READING)
    }

    async fn get<T: DeserializeOwned + Send + 'static>(
        &mut self,
        path: &str,
        pace: &Pace,
    ) -> Result<T, Blindness> {
        let _place = pace.turn().await;
        let body = tokio::time::timeout(ANSWER_WITHIN, fetch(self.address, path)).await;
        let body = body.unwrap_or(Err(Blindness::Silent));
        let size = body
            .as_ref()
            .map_or_else(|it| LARGEST_ANSWER * usize::from(*it == Blindness::TooLarge), Bytes::len);
        pace.charge(size);
        self.bytes += size;
        let body = body?;
        let parse = move || serde_json::from_slice(&body).ok();
        let parsed = match size > LARGEST_PARSED_HERE {
            true => tokio::task::spawn_blocking(parse).await.ok().flatten(),
            false => parse(),
        };
        parsed.ok_or(Blindness::Stranger)
    }
}

async fn fetch(address: SocketAddr, path: &str) -> Result<Bytes, Blindness> {
    let socket = TcpStream::connect(address).await.map_err(|_| Blindness::Unreachable)?;
    let handshake = hyper::client::conn::http1::handshake(TokioIo::new(socket)).await;
    let (mut sender, connection) = handshake.map_err(|_| Blindness::Unreachable)?;
    let request = Request::get(format!("/api/v1/applications{path}"))
        .header(header::HOST, address.to_string());
    let request = request.body(Empty::<Bytes>::new()).map_err(|_| Blindness::Stranger)?;
    let exchange = async {
        let (head, body) =
            sender.send_request(request).await.map_err(|_| Blindness::Stranger)?.into_parts();
        if head.status != StatusCode::OK {
            return Err(Blindness::Status(head.status));
        }
        let body = Limited::new(body, LARGEST_ANSWER).collect().await;
        Ok(body.map_err(|_| Blindness::TooLarge)?.to_bytes())
    };
    let serving = async {
        drop(connection.await);
        std::future::pending().await
    };
    tokio::select! {
        answer = exchange => answer,
        never = serving => never,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn aimed_at(ip: &str, host_network: bool, port: &str) -> Result<SocketAddr, Blindness> {
        let pod = json!({
            "metadata": {"labels": {"spark-role": "driver"}},
            "spec": {
                "schedulerName": "muster",
                "hostNetwork": host_network,
                "containers": [{"ports": [{"name": port, "containerPort": 4040}]}],
            },
            "status": {"podIP": ip},
        });
        let pod = Pod::new(serde_json::from_value(pod).unwrap(), &["muster".into()]);
        Ui::of(&pod, false).map(|ui| ui.address)
    }

    #[test]
    fn only_a_pods_own_address_and_ui_port_are_asked() {
        assert_eq!(aimed_at("192.0.2.7", false, "spark-ui"), Ok("192.0.2.7:4040".parse().unwrap()));
        assert_eq!(aimed_at("192.0.2.7", false, "other"), Err(Blindness::NoPort));
        assert_eq!(aimed_at("192.0.2.7", true, "spark-ui"), Err(Blindness::NotItsOwn));
        for ip in [
            "127.0.0.1",
            "::1",
            "::ffff:127.0.0.1",
            "169.254.0.1",
            "fe80::1",
            "0.0.0.0",
            "a.example",
        ] {
            assert_eq!(aimed_at(ip, false, "spark-ui"), Err(Blindness::NotItsOwn), "{ip}");
        }
    }
}
