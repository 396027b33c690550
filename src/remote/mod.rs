//! Reaching the running scheduler: straight for those who may, and else through the webhook.

mod leader;
mod question;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Method, Request, Response, Uri, header};
use serde_json::json;

pub use leader::{Address, Leader};
pub use question::{ASKED_PATH, ASKER_HEADER, Answer, Asked, Question, asker_header, asker_of};

use crate::cluster::ConnectError;
use crate::model::{Command, Text, printable};

pub const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("cannot reach the cluster at {0}: {1}")]
    Cluster(Uri, String),
    #[error("the cluster does not let you reach the scheduler: {}", printable(.0))]
    Forbidden(String),
    #[error(
        "there is no Lease {0}; is Muster running, and in that namespace? See --muster-namespace"
    )]
    NoLease(String),
    #[error("no scheduler is running: Lease {0} names no pod that exists")]
    NoLeader(String),
    #[error("cannot forward a port to pod {0}: {1}")]
    Forward(String, String),
    #[error("cannot reach the scheduler at {0}: {1}")]
    Unreachable(String, io::Error),
    #[error("the scheduler broke off its answer: {0}")]
    Broken(#[from] hyper::Error),
    #[error("the scheduler did not answer within {} seconds", PATIENCE.as_secs())]
    Silent,
    #[error("that cannot be asked: {0}")]
    Malformed(#[from] http::Error),
    #[error("Muster's webhook, which answers you, cannot be asked: {}", printable(.0))]
    Webhook(String),
    #[error("a command needs your Kubernetes credentials, so it cannot go to --server")]
    NoCredentials,
    #[error("{}", printable(.0))]
    Refused(String),
    #[error("the server does not answer as this version of Muster does: {}", printable(.0))]
    Stranger(String),
}

impl RemoteError {
    fn of_cluster(url: &Uri, error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if matches!(status.code, 401 | 403) => {
                Self::Forbidden(status.message)
            }
            other => Self::Cluster(url.clone(), root_cause(&other)),
        }
    }
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    printable(&causes.last().unwrap_or(error).to_string())
}

pub struct Remote {
    leader: Leader,
    /// What a tenant's question is about, unless it says.
    namespace: Text,
    /// Set once the cluster has refused the straight way.
    is_tenant: AtomicBool,
}

impl Remote {
    /// With no namespace, that of the kubeconfig's context, as for kubectl.
    pub fn new(address: Address, namespace: Option<Text>) -> Self {
        let namespace = namespace.unwrap_or_else(|| match &address {
            Address::Server(_) => "default".into(),
            Address::Cluster { client, .. } => client.default_namespace().into(),
        });
        Self { leader: Leader::new(address), namespace, is_tenant: AtomicBool::new(false) }
    }

    pub fn namespace(&self) -> &Text {
        &self.namespace
    }

    /// The body of a successful reply to a path under `/api/v1/`.
    pub async fn get(&self, path: &str) -> Result<Bytes, RemoteError> {
        body_of(self.send(Request::get(format!("/api/v1/{path}")).body(Bytes::new())?).await?)
    }

    /// Returns what was done, in a sentence.
    pub async fn command(&self, command: Command) -> Result<String, RemoteError> {
        let namespace = self.namespace.clone();
        let reply =
            patiently(self.ask(Asked { namespace, command: Some(command), ..Asked::default() }));
        Ok(message_in(&body_of(reply.await?)?).unwrap_or_default())
    }

    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, RemoteError> {
        patiently(async {
            if !self.is_tenant.load(Ordering::Relaxed) {
                match self.leader.send(request.clone()).await {
                    Err(RemoteError::Forbidden(_)) => self.is_tenant.store(true, Ordering::Relaxed),
                    outcome => return outcome,
                }
            }
            self.ask(self.as_question(&request)?).await
        })
        .await
    }

    fn as_question(&self, request: &Request<Bytes>) -> Result<Asked, RemoteError> {
        let path =
            request.uri().path_and_query().and_then(|it| it.as_str().strip_prefix("/api/v1/"));
        let path = path.filter(|_| request.method() == Method::GET);
        let path = path.ok_or(RemoteError::Forbidden("only /api/v1 is open to tenants".into()))?;
        let query: Vec<(Text, Text)> =
            serde_urlencoded::from_str(request.uri().query().unwrap_or_default())
                .unwrap_or_default();
        let namespace = query.into_iter().find(|(key, _)| key == "namespace").map(|it| it.1);
        Ok(Asked {
            namespace: namespace.unwrap_or(self.namespace.clone()),
            path: path.into(),
            command: None,
        })
    }

    async fn ask(&self, spec: Asked) -> Result<Response<Bytes>, RemoteError> {
        let Address::Cluster { client, url, .. } = &self.leader.address else {
            return Err(RemoteError::NoCredentials);
        };
        let question = json!({"apiVersion": "muster.dev/v1", "kind": "Question", "metadata": {"name": "question"}, "spec": spec});
        let request = Request::post(format!("{}?dryRun=All", question::QUESTIONS))
            .header(header::CONTENT_TYPE, "application/json")
            .body(question.to_string().into_bytes())?;
        let Question { answer, .. } =
            client.request(request).await.map_err(|error| match error {
                kube::Error::Api(status) if status.code == 404 => RemoteError::Webhook(
                    "the cluster has no kind Question; is Muster installed?".into(),
                ),
                kube::Error::Api(status) if status.code >= 500 => {
                    RemoteError::Webhook(status.message)
                }
                other => RemoteError::of_cluster(url, other),
            })?;
        let Answer { status, body } =
            answer.ok_or(RemoteError::Webhook("it was not called".into()))?;
        let reply =
            Response::builder().status(status).header(header::CONTENT_TYPE, "application/json");
        Ok(reply.body(body.into())?)
    }
}

async fn patiently<T>(
    exchange: impl Future<Output = Result<T, RemoteError>>,
) -> Result<T, RemoteError> {
    tokio::time::timeout(PATIENCE, exchange).await.unwrap_or(Err(RemoteError::Silent))
}

fn body_of(reply: Response<Bytes>) -> Result<Bytes, RemoteError> {
    match reply.status() {
        status if status.is_success() => Ok(reply.into_body()),
        status => Err(message_in(reply.body())
            .map_or(RemoteError::Stranger(status.to_string()), RemoteError::Refused)),
    }
}

fn message_in(body: &[u8]) -> Option<String> {
    Some(serde_json::from_slice::<serde_json::Value>(body).ok()?["message"].as_str()?.into())
}
