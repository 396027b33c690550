//! A private directory that is removed however its owner ends.

use std::fs::{self, Permissions};
use std::io::{self, PipeWriter};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::atomic::{AtomicUsize, Ordering};

use tempfile::TempDir;

use super::Result;
use super::error::trying_to;
use super::process::on_hangup;

/// etcd syncs every write, which is free in memory. Containers often have only 64 MiB here.
const MEMORY: &str = "/dev/shm";
const MEMORY_NEEDED: u64 = 4 << 30;

pub(super) struct Scratch {
    directory: TempDir,
    janitor: Child,
    in_use: PipeWriter,
    files: AtomicUsize,
}

impl Scratch {
    pub fn new() -> Result<Self> {
        let free = rustix::fs::statvfs(MEMORY).map_or(0, |fs| fs.f_bavail * fs.f_frsize);
        let parent = if free >= MEMORY_NEEDED { MEMORY.into() } else { std::env::temp_dir() };
        Self::inside(&parent)
            .map_err(trying_to(format!("make a directory in {}", parent.display())))
    }

    fn inside(parent: &Path) -> io::Result<Self> {
        let directory = tempfile::Builder::new()
            .prefix("muster-sandbox-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(parent)?;
        let (janitor, in_use) = on_hangup(r#"rm -rf "$1""#, directory.path().as_os_str())?;
        Ok(Self { directory, janitor, in_use, files: AtomicUsize::new(0) })
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    /// A path ending in `name` that has not been handed out before.
    pub fn fresh_path(&self, name: &str) -> PathBuf {
        self.path().join(format!("{}-{name}", self.files.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn write(&self, name: &str, contents: &str) -> Result<PathBuf> {
        let path = self.fresh_path(name);
        fs::write(&path, contents).map_err(trying_to(format!("write {}", path.display())))?;
        Ok(path)
    }

    /// For a child to hold, so that after a crash the directory goes only once nothing writes to it.
    pub fn hold(&self) -> io::Result<PipeWriter> {
        self.in_use.try_clone()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(self.path());
        let _ = self.janitor.kill();
        let _ = self.janitor.wait();
    }
}
