//! A certificate that someone else renews.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{CertificateError, Serving};

/// The kubelet swaps a link above the files, which a watch on them would miss.
const POLL: Duration = Duration::from_secs(1);

pub struct Files {
    certificate: PathBuf,
    key: PathBuf,
    last_read: Option<(String, String)>,
    serving: Arc<Serving>,
}

impl Files {
    pub async fn load(
        certificate: &Path,
        key: &Path,
        serving: Arc<Serving>,
    ) -> Result<Self, CertificateError> {
        let (certificate, key) = (certificate.into(), key.into());
        let mut files = Self { certificate, key, last_read: None, serving };
        files.reload().await?;
        Ok(files)
    }

    pub async fn follow(mut self) {
        loop {
            tokio::time::sleep(POLL).await;
            if let Err(error) = self.reload().await {
                tracing::warn!(%error, "keeping the earlier certificate");
            }
        }
    }

    async fn reload(&mut self) -> Result<(), CertificateError> {
        let pair = (read(&self.certificate).await?, read(&self.key).await?);
        if self.last_read.as_ref() == Some(&pair) {
            return Ok(());
        }
        let (certificate, key) = self.last_read.insert(pair);
        self.serving.replace(certificate, key)
    }
}

async fn read(path: &Path) -> Result<String, CertificateError> {
    let text = tokio::fs::read_to_string(path).await;
    text.map_err(|cause| CertificateError::File { path: path.into(), cause })
}
