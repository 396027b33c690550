//! Finds the Kubernetes programs, and installs them if they are missing.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io};

use super::error::trying_to;
use super::process::Guarded;
use super::{Error, Result};

const PACKAGES: [&str; 4] = [
    "kubernetes-server=1.34.3",
    "kubernetes-client=1.34.3",
    "etcd=3.4.16",
    "kubernetes-helm=4.2.0",
];
/// The cache directory's name. It must change whenever [`PACKAGES`] does.
const INSTALLATION: &str = "kubernetes-1.34.3";
const INSTALLERS: [&str; 3] = ["micromamba", "mamba", "conda"];
/// Written last, so that an interrupted installation is not taken for a whole one.
const COMPLETE: &str = ".complete";
const POLL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug)]
pub enum Tool {
    Etcd,
    ApiServer,
    ControllerManager,
    KubeScheduler,
    Kubectl,
    Helm,
}

impl Tool {
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::KubeScheduler => "kube-scheduler",
            Self::Kubectl => "kubectl",
            Self::Helm => "helm",
        }
    }

    /// The program in `$KUBEBUILDER_ASSETS`, else on `PATH`, else in the user's cache, where it is
    /// installed on first use.
    pub async fn path(self) -> Result<PathBuf> {
        let here = env::current_dir().unwrap_or_default();
        let assets = which::which_in(self.name(), env::var_os("KUBEBUILDER_ASSETS"), &here);
        if let Ok(found) = assets.or_else(|_| which::which(self.name())) {
            return Ok(here.join(found));
        }
        let cache = dirs::cache_dir().ok_or(io::ErrorKind::NotFound.into());
        let cache = cache.map_err(trying_to("find a cache directory; set HOME"))?.join("muster");
        let prefix = cache.join(INSTALLATION);
        if !prefix.join(COMPLETE).exists() {
            let installer = INSTALLERS.into_iter().find_map(|name| which::which(name).ok());
            let installer = installer.ok_or(Error::NoInstaller { tool: self.name() })?;
            let _only_installer = lock(&cache).await?;
            if !prefix.join(COMPLETE).exists() {
                install(&installer, &prefix).await?;
            }
        }
        Ok(prefix.join("bin").join(self.name()))
    }
}

/// Excludes other threads and processes until the file is dropped or its holder dies.
async fn lock(cache: &Path) -> Result<File> {
    let failed = || trying_to(format!("lock {}", cache.display()));
    fs::create_dir_all(cache).map_err(failed())?;
    let file = File::create(cache.join("install.lock")).map_err(failed())?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => tokio::time::sleep(POLL).await,
            Err(TryLockError::Error(error)) => return Err(failed()(error)),
        }
    }
}

async fn install(installer: &Path, prefix: &Path) -> Result<()> {
    let failed = || trying_to(format!("install into {}", prefix.display()));
    let packages = PACKAGES.join(" ");
    eprintln!("Installing {packages} from conda-forge into {}, once.", prefix.display());
    if prefix.exists() {
        fs::remove_dir_all(prefix).map_err(failed())?;
    }
    let mut command = Command::new(installer);
    command.args(["create", "--yes", "--override-channels", "--channel", "conda-forge"]);
    command.arg("--prefix").arg(prefix).args(PACKAGES).stdin(Stdio::null()).stdout(io::stderr());
    let status = Guarded::spawn(&mut command).map_err(failed())?.ended().await;
    if !status.success() {
        return Err(Error::Install {
            installer: installer.display().to_string(),
            packages,
            status,
        });
    }
    fs::write(prefix.join(COMPLETE), packages).map_err(failed())
}
