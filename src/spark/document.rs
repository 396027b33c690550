//! Reads a template or a SparkApplication as loosely as Spark's Kubernetes client does.

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::SparkError;

/// Fields that hold strings, where people write `spot: true` and `version: 1`.
const TEXT_FIELDS: [&str; 7] =
    ["annotations", "labels", "matchLabels", "name", "nodeSelector", "value", "values"];

/// An error names the field, and leaves out the parser's message, which quotes the value.
pub fn read<T: DeserializeOwned>(document: &'static str, value: &Value) -> Result<T, SparkError> {
    serde_path_to_error::deserialize(tidied(value, false)).map_err(|error| SparkError::Field {
        document,
        field: error.path().to_string().chars().take(200).collect(),
    })
}

/// Without nulls, and with strings where they belong.
fn tidied(value: &Value, is_text: bool) -> Value {
    match value {
        Value::Array(items) => items.iter().map(|item| tidied(item, is_text)).collect(),
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, value)| !value.is_null());
            let holds_text = |key: &str| is_text || TEXT_FIELDS.contains(&key);
            present.map(|(key, value)| (key, tidied(value, holds_text(key)))).collect()
        }
        Value::Bool(_) | Value::Number(_) if is_text => value.to_string().into(),
        scalar => scalar.clone(),
    }
}
