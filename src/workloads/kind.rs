//! What Muster has to know of a kind of workload.

use serde_json::Value;

use super::SizingError;
use super::plan::Plan;
use crate::model::wire::Metadata;
use crate::model::{Outcome, Owner, Wanted, Workload};

type Read<T> = Result<T, SizingError>;

/// Reads the gang that an object asks for, if it asks for one.
pub type ReadGang = fn(&Value, &Metadata) -> Read<Option<Plan>>;

/// Start from [`Kind::new`], and set what differs.
pub struct Kind {
    pub group: &'static str,
    pub name: &'static str,
    /// Its plural in API paths.
    pub resource: &'static str,
    /// The kinds that it makes its pods through. Such an object is a part of its application.
    pub makes: &'static [&'static str],
    /// `None` for Kubernetes' own kinds, whose templates record their author.
    pub operator: Option<Operator>,
    /// The size of a `muster.dev/gang: auto` gang of its pods, which are all alike.
    pub pods_at_once: Option<fn(&Value) -> Read<i64>>,
    /// The gang of one of its pods, if that is in one.
    pub gang: Option<ReadGang>,
    /// Each of its gangs is an application of its own.
    pub gangs_are_applications: bool,
    /// `None` if what it makes are applications of their own, as a schedule's runs are.
    pub wanted: Option<fn(&Value, &Workload) -> Read<Wanted>>,
    /// The path of the flag that suspends it.
    pub suspend: &'static [&'static str],
    /// The prefix of the labels by which its controller knows its pods. Placeholders drop them.
    pub labels: Option<&'static str>,
    /// Advice for the author of an object that is for Muster.
    pub warning: fn(&Value) -> Option<String>,
}

/// How to tell a kind's author from its operator.
#[derive(Clone, Copy)]
pub struct Operator {
    /// With a status, the operator is whoever may update that in the namespace. Without one, it is
    /// whoever may update `finalizers` everywhere, since a namespace's editors may do that there.
    pub has_status: bool,
    /// The fields of `spec`, and of the items of its lists, that do not bear on what its pods run.
    pub controls: &'static [&'static str],
    /// It copies the object's labels to pods, so they do bear on that.
    pub copies_labels: bool,
    /// Its API version, and the label that names the object on what it does not own directly.
    pub named_by: Option<(&'static str, &'static str)>,
}

impl Operator {
    pub const fn with_controls(controls: &'static [&'static str]) -> Self {
        Self { has_status: true, controls, copies_labels: false, named_by: None }
    }
}

impl Kind {
    pub const fn new(group: &'static str, name: &'static str, resource: &'static str) -> Self {
        Self {
            group,
            name,
            resource,
            makes: &[],
            operator: None,
            pods_at_once: None,
            gang: None,
            gangs_are_applications: false,
            wanted: None,
            suspend: &[],
            labels: None,
            warning: |_| None,
        }
    }

    pub fn find(group: &str, name: &str) -> Option<&'static Self> {
        super::KINDS.iter().find(|kind| kind.name == name && kind.group == group)
    }

    pub fn of(owner: &Owner) -> Option<&'static Self> {
        Self::find(owner.api_version.split_once('/')?.0, &owner.kind)
    }
}

/// What an object wants if it has a true condition of success or of failure, or is suspended.
pub(super) fn stopped(object: &Value, success: &str, is_suspended: bool) -> Option<Wanted> {
    let conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    let has =
        |kind: &str| conditions.clone().any(|it| it["status"] == "True" && it["type"] == kind);
    match () {
        _ if has(success) => Some(Wanted::ended(Outcome::Succeeded)),
        _ if has("Failed") => Some(Wanted::ended(Outcome::Failed)),
        _ => is_suspended.then(Wanted::default),
    }
}

/// A number of pods, with the value that its operator takes where there is none.
pub(super) fn count(object: &Value, field: &'static str, default: u32) -> Read<u32> {
    match &object[field] {
        Value::Null => Ok(default),
        number => {
            number.as_u64().and_then(|it| it.try_into().ok()).ok_or(SizingError::Field(field))
        }
    }
}

pub(super) fn list<'a>(object: &'a Value, field: &'static str) -> Read<&'a [Value]> {
    match &object[field] {
        Value::Null => Ok(&[]),
        items => items.as_array().map(Vec::as_slice).ok_or(SizingError::Field(field)),
    }
}

pub(super) fn text<'a>(object: &'a Value, field: &'static str) -> Read<&'a str> {
    object[field].as_str().ok_or(SizingError::Field(field))
}

pub(super) fn label<'a>(pod: &'a Metadata, key: &'static str) -> Read<&'a str> {
    pod.labels.get(key).map(|value| value.as_str()).ok_or(SizingError::Label(key))
}
