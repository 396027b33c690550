//! Writes objects of any kind, given as JSON. One without `metadata.namespace` is cluster-wide.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::core::TypeMeta;
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::Value;

use super::{Error, Result};

/// The documents of a YAML stream.
pub fn from_yaml(yaml: &str) -> Result<Vec<Value>> {
    Ok(serde_saphyr::from_multiple(yaml).map_err(Box::new)?)
}

/// Creates the object, and returns it as stored.
pub async fn create(client: &Client, object: &Value) -> Result<Value> {
    Ok(client.request(creation(client, object, &PostParams::default())?).await?)
}

/// Creates the object and reads nothing back, for when there are thousands.
pub async fn post(client: &Client, object: &Value) -> Result<()> {
    client.request_text(creation(client, object, &PostParams::default())?).await?;
    Ok(())
}

/// The object as it would be stored, after admission.
pub async fn dry_run(client: &Client, object: &Value) -> Result<Value> {
    let params = PostParams { dry_run: true, ..PostParams::default() };
    Ok(client.request(creation(client, object, &params)?).await?)
}

/// Creates the object or brings it up to date, and returns it as stored.
pub async fn apply(client: &Client, object: &Value) -> Result<Value> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let params = PatchParams::apply("muster-sandbox").force();
    let stored = api_for(client, object)?.patch(name, &params, &Patch::Apply(object)).await?;
    Ok(serde_json::to_value(stored)?)
}

fn creation(
    client: &Client,
    object: &Value,
    params: &PostParams,
) -> Result<http::Request<Vec<u8>>> {
    let collection = kube::core::Request::new(api_for(client, object)?.resource_url());
    Ok(collection.create(params, object.to_string().into()).map_err(kube::Error::BuildRequest)?)
}

pub fn api_for(client: &Client, object: &Value) -> Result<Api<DynamicObject>> {
    let kind = GroupVersionKind::try_from(TypeMeta::deserialize(object)?);
    let kind = kind.map_err(|error| Error::Unexpected(error.to_string()))?;
    let resource = ApiResource::from_gvk(&kind);
    Ok(match object["metadata"]["namespace"].as_str() {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    })
}
