//! What a review needs to know of the cluster, kept current by watches.

use std::fmt::Debug;
use std::sync::LazyLock;

use futures::{Stream, StreamExt};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::core::PartialObjectMeta;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::sync::watch;

use super::Options;
use super::lookups::Lookups;
use super::questions::Questions;
use super::registration::YUNIKORN_CONFIGURATION;
use crate::config::{AdmissionSettings, Files, last_good_name};
use crate::model::{Text, User, keys};

/// The value of a namespace's `muster.dev/schedule` label under which no pod can opt out.
const ENFORCE: &str = "enforce";

pub struct Context {
    pub namespace: String,
    pub config_map: String,
    pub scheduler_names: Vec<Text>,
    pub lookups: Lookups,
    pub questions: Questions,
    selected_namespaces: Store<PartialObjectMeta<Namespace>>,
    yunikorn_installed: watch::Receiver<bool>,
    settings: watch::Receiver<AdmissionSettings>,
}

impl Context {
    /// Returns once every watch has synced.
    pub async fn start(client: &Client, options: &Options) -> Self {
        let configurations = Api::<MutatingWebhookConfiguration>::all(client.clone());
        let yunikorn = versions(configurations, YUNIKORN_CONFIGURATION).map(|it| it.is_some());
        let (selected_namespaces, yunikorn_installed, settings) = tokio::join!(
            selected_namespaces(client),
            latest(yunikorn),
            admission_settings(client, options)
        );
        Self {
            namespace: options.namespace.clone(),
            config_map: options.config_map.clone(),
            scheduler_names: options.scheduler_names.clone(),
            lookups: Lookups::new(client.clone(), options.scheduler_names.clone()),
            questions: Questions::new(client, options),
            selected_namespaces,
            yunikorn_installed,
            settings,
        }
    }

    pub fn selects_namespace(&self, name: &str) -> bool {
        self.selected_namespaces.get(&ObjectRef::new(name)).is_some()
    }

    /// Whether every pod in the namespace is Muster's. Until the watch has seen a new label, the
    /// chart's admission policy refuses those that opt out.
    pub fn enforces_namespace(&self, name: &str) -> bool {
        let namespace = self.selected_namespaces.get(&ObjectRef::new(name));
        namespace.is_some_and(|it| it.labels().get(keys::SCHEDULE).is_some_and(|it| it == ENFORCE))
    }

    pub fn yunikorn_installed(&self) -> bool {
        *self.yunikorn_installed.borrow()
    }

    /// Whether `user` may submit in another's name.
    pub fn trusts(&self, user: &User) -> bool {
        user.groups.iter().any(|group| group == "system:masters")
            || self.settings.borrow().trusts(user)
    }
}

/// Whether `user` is one of Kubernetes' own workload controllers, the only ones trusted by default.
pub fn is_controller(user: &User) -> bool {
    static DEFAULT: LazyLock<AdmissionSettings> = LazyLock::new(AdmissionSettings::default);
    DEFAULT.trusts(user)
}

/// One object as it is now and after each change; `None` while it does not exist.
pub fn versions<K>(api: Api<K>, name: &str) -> impl Stream<Item = Option<K>> + Send + use<K>
where
    K: Resource + Clone + DeserializeOwned + Debug + Send + 'static,
{
    without_errors(watcher::watch_object(api, name).default_backoff())
}

fn without_errors<T>(events: impl Stream<Item = watcher::Result<T>>) -> impl Stream<Item = T> {
    events.filter_map(|event| {
        std::future::ready(event.inspect_err(|error| tracing::warn!(%error, "a watch failed")).ok())
    })
}

/// Waits for the first of `values`, and follows the rest in the background.
async fn latest<T>(values: impl Stream<Item = T> + Send + 'static) -> watch::Receiver<T>
where
    T: Default + Send + Sync + 'static,
{
    let mut values = Box::pin(values);
    let (sender, receiver) = watch::channel(values.next().await.unwrap_or_default());
    tokio::spawn(values.for_each(move |value| {
        sender.send_replace(value);
        std::future::ready(())
    }));
    receiver
}

async fn selected_namespaces(client: &Client) -> Store<PartialObjectMeta<Namespace>> {
    let (store, writer) = reflector::store();
    let selected =
        watcher::Config::default().labels(&format!("{} in (true,{ENFORCE})", keys::SCHEDULE));
    let events = watcher(Api::all(client.clone()), selected).default_backoff().reflect(writer);
    tokio::spawn(without_errors(events).for_each(async |_| ()));
    store.wait_until_ready().await.expect("a watch never ends");
    store
}

/// A bad edit or a deletion leaves the last good settings in force, after a restart too.
async fn admission_settings(
    client: &Client,
    options: &Options,
) -> watch::Receiver<AdmissionSettings> {
    let maps = Api::<ConfigMap>::namespaced(client.clone(), &options.namespace);
    let settings_in =
        |name: &str| versions(maps.clone(), name).map(|map| settings_of(map?)).boxed();
    let mut edits = settings_in(&options.config_map);
    let first = match edits.next().await.flatten() {
        Some(settings) => Some(settings),
        None => settings_in(&last_good_name(&options.config_map)).next().await.flatten(),
    };
    let good_edits = edits.filter_map(std::future::ready);
    latest(futures::stream::iter([first.unwrap_or_default()]).chain(good_edits)).await
}

/// `None` for a configuration that the scheduler would not load either.
fn settings_of(map: ConfigMap) -> Option<AdmissionSettings> {
    let files: Files = serde_json::from_value(serde_json::to_value(map).ok()?).ok()?;
    let loaded = files.load();
    let loaded =
        loaded.inspect_err(|error| tracing::warn!(%error, "keeping the last good settings"));
    Some(loaded.ok()?.config.settings.admission)
}
