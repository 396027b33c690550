//! Edits of Muster's ConfigMap.

use k8s_openapi::api::core::v1::ConfigMap;

use super::context::Context;
use super::review::{Admitted, Objection, Request, Verdict};
use crate::config::{AdmissionSettings, Config, ConfigError, QUEUES_KEY, SETTINGS_KEY};

/// Refuses a configuration that the scheduler would not load.
pub fn validate(context: &Context, request: &Request) -> Verdict {
    let map: ConfigMap = request.object()?;
    let is_ours = request.namespace == context.namespace
        && map.metadata.name.as_ref() == Some(&context.config_map);
    let old: Option<ConfigMap> = request.old_object()?;
    if !is_ours || old.is_some_and(|old| old.data == map.data && old.binary_data == map.binary_data)
    {
        return Ok(Admitted::default());
    }
    let is_read = |key: &&String| [QUEUES_KEY, SETTINGS_KEY].contains(&key.as_str());
    // kubectl puts a file there when it is not UTF-8.
    if let Some(key) = map.binary_data.iter().flat_map(|data| data.keys()).find(is_read) {
        return Err(Objection::Invalid(format!("{key} is under binaryData; save it as UTF-8")));
    }
    let config = Config::parse(file(&map, QUEUES_KEY), file(&map, SETTINGS_KEY));
    let config = config.map_err(|error| Objection::Invalid(error.to_string()))?;
    let unread = map.data.iter().flat_map(|data| data.keys()).filter(|key| !is_read(key));
    let unread = unread
        .map(|key| format!("key {key:?} is ignored; Muster reads {QUEUES_KEY} and {SETTINGS_KEY}"));
    Ok(Admitted { warnings: unread.chain(config.warnings).collect(), ..Admitted::default() })
}

pub fn admission_settings(map: Option<&ConfigMap>) -> Result<AdmissionSettings, ConfigError> {
    Ok(Config::parse(None, map.and_then(|map| file(map, SETTINGS_KEY)))?.settings.admission)
}

fn file<'a>(map: &'a ConfigMap, key: &str) -> Option<&'a str> {
    map.data.as_ref()?.get(key).map(String::as_str)
}
