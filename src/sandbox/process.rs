//! Child processes that cannot outlive their parent.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, PipeWriter};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;

use super::error::trying_to;
use super::scratch::Scratch;
use super::{Error, Result, wait_for};

/// All that children inherit, so that no kubeconfig, proxy or `ETCD_*` setting reaches them.
const INHERITED: [&str; 4] = ["PATH", "RUST_LOG", "RUST_BACKTRACE", "LLVM_PROFILE_FILE"];
const LOG_TAIL_LINES: usize = 40;

/// Starts a shell, in a new process group, that runs `script` once the returned pipe closes.
/// The kernel closes it even when this process is killed outright.
pub(super) fn on_hangup(script: &str, argument: &OsStr) -> io::Result<(Child, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    let shell = Command::new("/bin/sh")
        .args(["-c", &format!("trap '' HUP INT TERM; read -r _; {script}"), "muster-guardian"])
        .arg(argument)
        .stdin(reader)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()?;
    Ok((shell, writer))
}

/// A child in the process group of a guardian, which kills the group when this process ends.
pub(super) struct Guarded {
    child: Child,
    guardian: Child,
    _alive: PipeWriter,
}

impl Guarded {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let (mut guardian, alive) = on_hangup("kill -s KILL 0", command.get_program())?;
        match command.process_group(Pid::from_child(&guardian).as_raw_pid()).spawn() {
            Ok(child) => Ok(Self { child, guardian, _alive: alive }),
            Err(error) => {
                drop(alive);
                guardian.wait().and(Err(error))
            }
        }
    }

    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    pub async fn ended(&mut self) -> ExitStatus {
        loop {
            match self.status() {
                Some(status) => return status,
                None => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.guardian), Signal::KILL);
        let _ = self.child.kill();
        let _ = self.child.wait();
        let _ = self.guardian.wait();
    }
}

/// How to start a program in a sandbox.
pub(super) struct Launch {
    pub program: PathBuf,
    pub args: Vec<OsString>,
    pub kubeconfig: Option<PathBuf>,
    pub scratch: Arc<Scratch>,
}

impl Launch {
    /// Runs the program to its end, and returns its standard output and standard error.
    pub async fn run(&self, directory: &Path) -> Result<(String, String)> {
        let (stdout, stderr) = (self.scratch.fresh_path("out"), self.scratch.fresh_path("err"));
        let status = self.spawn(directory, &stdout, &stderr)?.ended().await;
        let (stdout, stderr) = (read_output(&stdout), read_output(&stderr));
        if status.success() {
            return Ok((stdout, stderr));
        }
        Err(Error::Exited { name: self.name(), status, output: stdout + &stderr })
    }

    fn name(&self) -> String {
        let name = self.program.file_name().unwrap_or_default().to_string_lossy();
        match self.args.first().map(|first| first.to_string_lossy()) {
            Some(command) if !command.starts_with('-') => format!("{name} {command}"),
            _ => name.into_owned(),
        }
    }

    /// Runs the program in `directory`, appending its two outputs to the files.
    fn spawn(&self, directory: &Path, stdout: &Path, stderr: &Path) -> Result<Guarded> {
        let append = |path| File::options().create(true).append(true).open(path);
        let spawn = || {
            let mut command = Command::new(&self.program);
            command.args(&self.args).current_dir(directory).env_clear();
            command.envs(INHERITED.iter().filter_map(|key| Some((key, std::env::var_os(key)?))));
            command.envs(self.kubeconfig.iter().map(|path| ("KUBECONFIG", path)));
            command.env("HOME", self.scratch.path()).env("TMPDIR", self.scratch.path());
            command.stdin(self.scratch.hold()?).stdout(append(stdout)?).stderr(append(stderr)?);
            Guarded::spawn(&mut command)
        };
        spawn().map_err(trying_to(format!("run {}", self.program.display())))
    }
}

/// A long-running program with its output in a file. Dropping it kills it.
pub struct Process {
    running: Guarded,
    launch: Launch,
    log: PathBuf,
}

impl Process {
    pub(super) fn start(launch: Launch) -> Result<Self> {
        let log =
            launch.scratch.fresh_path(&format!("{}.log", launch.name().replace([' ', '/'], "-")));
        Ok(Self { running: launch.spawn(launch.scratch.path(), &log, &log)?, launch, log })
    }

    pub fn pid(&self) -> u32 {
        self.running.child.id()
    }

    /// Does nothing if the process has ended.
    pub fn signal(&mut self, signal: Signal) {
        if self.running.status().is_none() {
            let _ = kill_process(Pid::from_child(&self.running.child), signal);
        }
    }

    pub async fn ended(&mut self) -> Result<ExitStatus> {
        let what = format!("{} to end", self.launch.name());
        wait_for(&what, async || self.running.status().ok_or("it is still running")).await
    }

    /// Kills the process if it still runs, and starts it again with the same arguments and log.
    pub async fn restart(&mut self) -> Result<()> {
        self.signal(Signal::KILL);
        self.ended().await?;
        self.running = self.launch.spawn(self.launch.scratch.path(), &self.log, &self.log)?;
        Ok(())
    }

    /// An error with the end of the log, if the process has ended.
    pub fn check_running(&mut self) -> Result<()> {
        self.running.status().map_or(Ok(()), |status| {
            Err(Error::Exited { name: self.launch.name(), status, output: self.log_tail() })
        })
    }

    /// Waits for `probe` to pass, and gives up at once if the process ends.
    pub async fn wait_until<E: std::fmt::Display>(
        &mut self,
        mut probe: impl AsyncFnMut() -> Result<(), E>,
    ) -> Result<()> {
        let what = format!("{} to be ready", self.launch.name());
        let ready = wait_for(&what, async || match self.check_running() {
            // Failures are expected here, and the Kubernetes client would log each as an error.
            Ok(()) => probe().with_subscriber(NoSubscriber::new()).await.map(Ok),
            ended => Ok(ended),
        });
        ready.await.map_err(|error| Error::Unexpected(format!("{error}\n{}", self.log_tail())))?
    }

    pub fn log_path(&self) -> &Path {
        &self.log
    }

    pub fn log(&self) -> String {
        read_output(&self.log)
    }

    pub fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // A failing test's report should show what Muster, or anything that died, had to say.
        let name = self.launch.name();
        let is_plumbing = name == "etcd" || name.starts_with("kube-");
        if std::thread::panicking() && (!is_plumbing || self.running.status().is_some()) {
            eprintln!("---- the end of the log of {name} ----\n{}", self.log_tail());
        }
    }
}

fn read_output(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}
