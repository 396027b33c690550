//! The files of a ConfigMap: as text under `data`, or gzipped under `binaryData`.

use std::collections::BTreeMap;
use std::io::{self, Read};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::MultiGzDecoder;
use serde::{Deserialize, Serialize};

use super::problem::quoted;
use super::{Config, ConfigError, KEYS, MAX_FILE_BYTES, QUEUES_KEY, SETTINGS_KEY};

/// A ConfigMap's contents as the API server holds them, so a copy is never larger than it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Files {
    pub(super) data: BTreeMap<String, String>,
    /// In base64.
    pub(super) binary_data: BTreeMap<String, String>,
}

/// A configuration, and the texts that it was read from.
pub struct Loaded {
    pub queues: Option<String>,
    pub settings: Option<String>,
    pub config: Config,
}

impl Files {
    pub fn load(&self) -> Result<Loaded, ConfigError> {
        let [queues, settings] =
            KEYS.map(|key| Ok(self.inflated(key)?.or_else(|| self.data.get(key).cloned())));
        let (queues, settings) = (queues?, settings?);
        let mut config = Config::parse(queues.as_deref(), settings.as_deref())?;
        config.warnings.splice(..0, self.unknown().chain(self.outranked()));
        Ok(Loaded { queues, settings, config })
    }

    /// Whether either file is here, in any form.
    pub(super) fn has_any(&self) -> bool {
        self.keys().any(|key| is_known(key))
    }

    /// The text of the file called `key`, if it is given only gzipped.
    pub(super) fn inflated(&self, key: &str) -> Result<Option<String>, ConfigError> {
        let gzipped = gzipped(key);
        let fault = |file: &str, message| {
            Err(ConfigError {
                file: file.into(),
                line: 1,
                queue: None,
                message,
                others: Vec::new(),
            })
        };
        if self.has_text(key) {
            Ok(None)
        } else if let Some(base64) = self.binary_data.get(&gzipped) {
            inflate(base64)
                .map(Some)
                .or_else(|error| fault(&gzipped, format!("cannot unzip it: {error}")))
        } else if self.binary_data.contains_key(key) {
            // kubectl puts a file there when it is not UTF-8.
            fault(key, format!("it is under binaryData; save it as UTF-8, or gzip it as {gzipped}"))
        } else if self.data.contains_key(&gzipped) {
            fault(&gzipped, "it is under data; put it under binaryData".into())
        } else {
            Ok(None)
        }
    }

    /// A warning for each file that is given both as text and gzipped.
    pub(super) fn outranked(&self) -> impl Iterator<Item = String> {
        let twice = |key: &&str| self.has_text(key) && self.keys().any(|it| *it == gzipped(key));
        KEYS.into_iter()
            .filter(twice)
            .map(|key| format!("{} is ignored while {key} is there too; remove one", gzipped(key)))
    }

    fn unknown(&self) -> impl Iterator<Item = String> {
        self.keys().filter(|key| !is_known(key)).map(|key| {
            format!("key {} is ignored; Muster reads {QUEUES_KEY} and {SETTINGS_KEY}", quoted(key))
        })
    }

    fn keys(&self) -> impl Iterator<Item = &String> {
        self.data.keys().chain(self.binary_data.keys())
    }

    fn has_text(&self, key: &str) -> bool {
        self.data.get(key).is_some_and(|text| !text.trim().is_empty())
    }
}

/// The key of a file's gzipped form.
pub(super) fn gzipped(key: &str) -> String {
    format!("{key}.gz")
}

pub(super) fn is_known(key: &str) -> bool {
    KEYS.iter().any(|known| key == *known || key == gzipped(known))
}

fn inflate(base64: &str) -> io::Result<String> {
    // Kubernetes allows line breaks in base64.
    let bytes =
        BASE64_STANDARD.decode(base64.replace(['\r', '\n'], "")).map_err(io::Error::other)?;
    read_text(MultiGzDecoder::new(&*bytes), MAX_FILE_BYTES)
}

/// All of `input`, which may be at most `limit` bytes of UTF-8.
pub fn read_text(input: impl Read, limit: usize) -> io::Result<String> {
    let mut input = input.take(limit as u64 + 1);
    let text = io::read_to_string(&mut input);
    if input.limit() == 0 {
        return Err(io::Error::other(format!("it is over {} MiB", limit >> 20)));
    }
    text
}
