//! A tenant's way to the scheduler. They create a `Question` in a dry run, with their own
//! credentials. The webhook checks their rights, asks the leader, and writes the answer into it.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use http::HeaderMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::model::{Asker, Command, Text};

pub const QUESTIONS: &str = "/apis/muster.dev/v1/questions";
/// Where the scheduler answers on someone's behalf. A release that would ignore the header has no
/// such path.
pub const ASKED_PATH: &str = "/asked/v1";
pub const ASKER_HEADER: &str = "muster-asker";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Question {
    pub spec: Asked,
    #[serde(skip_serializing)]
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Asked {
    /// The one that it is about.
    pub namespace: Text,
    /// Under `/api/v1/`, with its query.
    pub path: String,
    /// In place of a path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Command>,
}

/// As the scheduler's API would give it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Answer {
    pub status: u16,
    /// Sent as gzip in base64, since the API server decodes and copies it many times.
    #[serde(serialize_with = "compress", deserialize_with = "expand")]
    pub body: String,
}

fn compress<S: Serializer>(body: &str, serializer: S) -> Result<S::Ok, S::Error> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    let bytes = gzip.write_all(body.as_bytes()).and_then(|()| gzip.finish());
    BASE64_STANDARD.encode(bytes.map_err(ser::Error::custom)?).serialize(serializer)
}

fn expand<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let bytes = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
    io::read_to_string(GzDecoder::new(bytes.map_err(de::Error::custom)?.as_slice()))
        .map_err(de::Error::custom)
}

impl Answer {
    pub fn saying(status: u16, message: impl ToString) -> Self {
        Self { status, body: serde_json::json!({"message": message.to_string()}).to_string() }
    }
}

pub fn asker_header(asker: &Asker) -> String {
    BASE64_STANDARD.encode(serde_json::to_vec(asker).expect("an asker is plain data"))
}

pub fn asker_of(headers: &HeaderMap) -> Option<Asker> {
    serde_json::from_slice(&BASE64_STANDARD.decode(headers.get(ASKER_HEADER)?).ok()?).ok()
}
