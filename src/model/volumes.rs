//! The volumes of a pod that bear on where it runs.

use serde::Deserialize;

use super::{Text, wire};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Volumes {
    /// The PersistentVolumeClaims that it uses, those of ephemeral volumes included.
    pub claims: Vec<Text>,
}

impl Volumes {
    /// `None` for the many pods whose volumes work on any node.
    pub fn of(metadata: &wire::Metadata, volumes: &[Volume]) -> Option<Self> {
        let claim = |volume: &Volume| match (&volume.persistent_volume_claim, &volume.ephemeral) {
            (Some(source), _) => Some(source.claim_name.clone()),
            (None, Some(_)) => Some(format!("{}-{}", metadata.name, volume.name).into()),
            (None, None) => None,
        };
        let claims: Vec<_> = volumes.iter().filter_map(claim).collect();
        (!claims.is_empty()).then_some(Self { claims })
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    pub name: Text,
    pub persistent_volume_claim: Option<ClaimSource>,
    pub ephemeral: Option<serde::de::IgnoredAny>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSource {
    pub claim_name: Text,
}
