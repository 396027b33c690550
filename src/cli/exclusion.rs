//! `muster nodes exclude` and `muster nodes readmit`. Both only patch the Node, with the caller's
//! own rights, so they work while no scheduler runs.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};

use super::Outcome;
use crate::cluster::connect;
use crate::engine::health::{EXCLUSIONS, Exclusion, MANUAL_EXCLUSION, READMIT, Scope, Stored};
use crate::model::{Time, keys};

const LONGEST_EXCLUSION: Duration = Duration::from_hours(366 * 24);
const LONGEST_REASON: usize = 500;

/// Keep Muster's new pods off a node for a while. Running pods are left alone.
#[derive(clap::Args)]
pub struct ExcludeArgs {
    /// The node's name.
    #[arg(value_parser = node_name)]
    node: String,
    /// How long, such as 30m, 2h or 7d.
    #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = length)]
    length: Duration,
    /// Why, for whoever looks at the node next.
    #[arg(long, value_name = "TEXT", default_value = "no reason given", value_parser = reason)]
    reason: String,
}

/// End every exclusion and trial of a node, and forget the failures there.
#[derive(clap::Args)]
pub struct ReadmitArgs {
    /// The node's name.
    #[arg(value_parser = node_name)]
    node: String,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("there is no node called {0}")]
    NoSuchNode(String),
    #[error("cannot change node {node}: {message}")]
    Refused { node: String, message: String },
    #[error("cannot reach the cluster: {0}")]
    Unreachable(kube::Error),
}

pub fn exclude(args: ExcludeArgs, kubeconfig: Option<PathBuf>) -> Outcome {
    let now = Time::from(Timestamp::now());
    let exclusion =
        Exclusion::new(Scope::Everyone, now, now + args.length, args.reason.into(), Vec::new());
    let until = exclusion.until;
    patch(kubeconfig.as_deref(), &args.node, |uid| {
        let stored = Stored { node_uid: uid.into(), exclusions: vec![exclusion] };
        json!({
            "labels": {keys::EXCLUDED: "true"},
            "annotations": {MANUAL_EXCLUSION: stored.to_annotation()},
        })
    })?;
    println!("node {} is excluded until {until}", args.node);
    Ok(())
}

pub fn readmit(args: ReadmitArgs, kubeconfig: Option<PathBuf>) -> Outcome {
    patch(kubeconfig.as_deref(), &args.node, |_| {
        json!({
            "labels": {keys::EXCLUDED: null},
            "annotations": {MANUAL_EXCLUSION: null, EXCLUSIONS: null, READMIT: Timestamp::now()},
        })
    })?;
    println!("node {} is readmitted", args.node);
    Ok(())
}

/// Merges in the metadata that `changes` makes for the node's uid.
fn patch(kubeconfig: Option<&Path>, name: &str, changes: impl FnOnce(&str) -> Value) -> Outcome {
    let explain = |error| match error {
        kube::Error::Api(status) if status.code == 404 => Error::NoSuchNode(name.into()),
        kube::Error::Api(status) => Error::Refused { node: name.into(), message: status.message },
        other => Error::Unreachable(other),
    };
    tokio::runtime::Runtime::new()?.block_on(async {
        let nodes = Api::<Node>::all(connect(kubeconfig).await?);
        let uid = nodes.get_metadata(name).await.map_err(explain)?.uid().unwrap_or_default();
        let patch = Patch::Merge(json!({"metadata": changes(&uid)}));
        nodes.patch_metadata(name, &PatchParams::default(), &patch).await.map_err(explain)?;
        Ok(())
    })
}

/// Takes `node/NAME` too, as `kubectl get -o name` prints it.
fn node_name(text: &str) -> Result<String, &'static str> {
    let name = text.strip_prefix("node/").unwrap_or(text);
    let is_valid = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it));
    is_valid.then(|| name.into()).ok_or("a node's name has only letters, digits, '-' and '.'")
}

fn length(text: &str) -> Result<Duration, String> {
    let length = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let in_range = (Duration::from_secs(1)..=LONGEST_EXCLUSION).contains(&length);
    in_range.then_some(length).ok_or("it must be between 1s and a year".into())
}

fn reason(text: &str) -> Result<String, String> {
    if text.chars().count() > LONGEST_REASON {
        return Err(format!("it must have at most {LONGEST_REASON} characters"));
    }
    Ok(text.split(char::is_control).collect::<Vec<_>>().join(" "))
}
