//! The AdmissionReview on the wire. Objects stay undecoded until their kind is known.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use json_patch::Patch;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::limits::Excess;
use crate::model::{GangError, Text, User};

/// The API server drops what goes past 4,096 characters of warnings.
const MAX_WARNINGS: usize = 12;

#[derive(Deserialize)]
pub struct Review<'a> {
    #[serde(borrow)]
    pub request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    pub uid: Text,
    kind: Kind,
    #[serde(default)]
    pub namespace: Text,
    #[serde(default)]
    pub user_info: Requester,
    #[serde(default)]
    pub dry_run: bool,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Kind {
    #[serde(default)]
    group: Text,
    kind: Text,
}

impl Request<'_> {
    pub fn kind(&self) -> &str {
        &self.kind.kind
    }

    pub fn group(&self) -> &str {
        &self.kind.group
    }

    pub fn object<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.object.map_or("null", RawValue::get))
    }

    pub fn old_object<T: DeserializeOwned>(&self) -> serde_json::Result<Option<T>> {
        self.old_object.map(|old| serde_json::from_str(old.get())).transpose()
    }

    /// Whether the object has this text anywhere, which is quicker than decoding it.
    pub fn mentions(&self, text: &str) -> bool {
        self.object.is_some_and(|object| object.get().contains(text))
    }

    pub fn is_creation(&self) -> bool {
        self.object.is_some() && self.old_object.is_none()
    }
}

/// Who the API server says made the request.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Requester {
    pub username: Text,
    pub groups: Vec<Text>,
    pub uid: Text,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl Requester {
    /// The pod that a service account's token was issued to.
    pub fn pod_uids(&self) -> impl Iterator<Item = &String> {
        self.extra.get("authentication.kubernetes.io/pod-uid").into_iter().flatten()
    }

    pub fn user(&self) -> User {
        User { name: self.username.clone(), groups: self.groups.clone() }
    }
}

#[derive(Debug, Default)]
pub struct Admitted {
    pub patch: Patch,
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Objection {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Forbidden(String),
    /// No verdict. It is answered with an HTTP error, so that the failure policy decides.
    #[error("cannot read the review: {0}")]
    Unreadable(#[from] serde_json::Error),
}

impl From<GangError> for Objection {
    fn from(error: GangError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<Excess> for Objection {
    fn from(excess: Excess) -> Self {
        Self::Invalid(excess.to_string())
    }
}

pub type Verdict = Result<Admitted, Objection>;

/// The AdmissionReview that answers request `uid`.
pub fn response(uid: &str, verdict: Verdict) -> Result<Value, Objection> {
    let refusal = |code: u16, message: String| {
        let status = json!({"code": code, "message": message});
        json!({"allowed": false, "status": status})
    };
    let mut response = match verdict {
        Ok(admitted) => admitted.response()?,
        Err(Objection::Invalid(message)) => refusal(400, message),
        Err(Objection::Forbidden(message)) => refusal(403, message),
        Err(unreadable) => return Err(unreadable),
    };
    response["uid"] = uid.into();
    let mut review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"});
    review["response"] = response;
    Ok(review)
}

impl Admitted {
    fn response(mut self) -> serde_json::Result<Value> {
        let mut response = json!({"allowed": true});
        if !self.patch.is_empty() {
            response["patchType"] = "JSONPatch".into();
            response["patch"] = BASE64_STANDARD.encode(serde_json::to_vec(&self.patch)?).into();
        }
        if self.warnings.len() > MAX_WARNINGS {
            let left_out = self.warnings.drain(MAX_WARNINGS..).count();
            self.warnings.push(format!("and {left_out} more warnings"));
        }
        if !self.warnings.is_empty() {
            response["warnings"] = self.warnings.into();
        }
        Ok(response)
    }
}
